#include "weft/threadpool/cores.h"

#include <sched.h>

#include <algorithm>
#include <cerrno>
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

CoreSet CoreSet::OfThisThread() {
  CoreSet cores;
  sched_getaffinity(0, sizeof cores.bits_, cores.bits_.data());
  return cores;
}

size_t CoreSet::size() const { return CPU_COUNT_S(sizeof bits_, bits_.data()); }

CoreSet CoreSet::Nth(size_t index) const {
  CoreSet one;
  size_t left = index % std::max<size_t>(size(), 1);
  for (size_t cpu = 0; cpu < 8 * sizeof bits_; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof bits_, bits_.data()) && left-- == 0)
      CPU_SET_S(cpu, sizeof bits_, one.bits_.data());
  }
  return one;
}

int CoreSet::ApplyToThisThread() const {
  return sched_setaffinity(0, sizeof bits_, bits_.data()) < 0 ? errno : 0;
}

size_t AvailableCores() {
  const size_t allowed = std::max<size_t>(CoreSet::OfThisThread().size(), 1);
  return std::min(allowed, CgroupCoreQuota().value_or(allowed));
}

}  // namespace weft
