// How many cores this process may use.
//
// Threads: any. It reads a few small files under /proc and /sys, so call it at start-up.

#ifndef WEFT_THREADPOOL_CORES_H_
#define WEFT_THREADPOOL_CORES_H_

#include <cstddef>
#include <optional>
#include <string>

namespace weft {

// The lesser of the calling thread's CPU affinity and the process's cgroup quota. At least 1.
size_t AvailableCores();

// The tightest CPU quota of the process's cgroup (version 1 or 2) and its ancestors, in cores,
// rounded up. Tests pass a `root` that stands for "/".
std::optional<size_t> CgroupCoreQuota(const std::string& root = "");

}  // namespace weft

#endif  // WEFT_THREADPOOL_CORES_H_
