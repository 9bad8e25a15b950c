// Which and how many cores this process may use.
//
// Threads: any. The functions read a few small files under /proc and /sys, so call them at
// start-up.

#ifndef WEFT_THREADPOOL_CORES_H_
#define WEFT_THREADPOOL_CORES_H_

#include <sched.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>

namespace weft {

// A thread's CPU affinity. A plain value.
class CoreSet {
 public:
  static CoreSet OfThisThread();

  size_t size() const;
  // Only its `index`th core, counting round again past the last.
  CoreSet Nth(size_t index) const;
  // Returns 0 or an errno.
  int ApplyToThisThread() const;

 private:
  std::array<cpu_set_t, 8> bits_{};  // 8,192 CPUs, the kernel's own limit.
};

// The lesser of the calling thread's CPU affinity and the process's cgroup quota. At least 1.
size_t AvailableCores();

// The tightest CPU quota of the process's cgroup (version 1 or 2) and its ancestors, in cores,
// rounded up. Tests pass a `root` that stands for "/".
std::optional<size_t> CgroupCoreQuota(const std::string& root = "");

}  // namespace weft

#endif  // WEFT_THREADPOOL_CORES_H_
