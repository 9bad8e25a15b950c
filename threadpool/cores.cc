#include "weft/threadpool/cores.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace weft {
namespace {

// No limit is spelled "max" in version 2 and -1 in version 1. Neither reads as positive.
std::optional<size_t> QuotaIn(const std::string& directory, bool version2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (version2) {
    std::ifstream(directory + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(directory + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(directory + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

}  // namespace

std::optional<size_t> CgroupCoreQuota(const std::string& root) {
  std::optional<size_t> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const bool version2 = fields[1].empty();
    if (!version2 && !absl::StrContains("," + fields[1] + ",", ",cpu,")) continue;
    const std::string mount = root + (version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may see its own group as the mount's root, so missing levels are normal.
    for (std::string path = fields[2];; path.resize(path.rfind('/'))) {
      const std::optional<size_t> quota = QuotaIn(mount + path, version2);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
      if (!absl::StrContains(path, '/')) break;
    }
  }
  return tightest;
}

size_t AvailableCores() {
  std::array<cpu_set_t, 8> set{};  // 8,192 CPUs, the kernel's own limit.
  sched_getaffinity(0, sizeof set, set.data());
  const size_t allowed = std::max(1, CPU_COUNT_S(sizeof set, set.data()));
  return std::min(allowed, CgroupCoreQuota().value_or(allowed));
}

}  // namespace weft
