#include "weft/threadpool/cores.h"

#include <sched.h>

#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

TEST(Cores, FollowsAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(AvailableCores(), 1U);
  }).join();
}

TEST(Cores, TakesTheTightestVersion2QuotaRoundedUp) {
  const testing::TempDirectory root;
  EXPECT_EQ(CgroupCoreQuota(root.path()), std::nullopt);
  root.Write("proc/self/cgroup", "0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCoreQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(CgroupCoreQuota(root.path()), 3U);
}

TEST(Cores, FindsAContainersVersion1Quota) {
  const testing::TempDirectory root;
  root.Write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CgroupCoreQuota(root.path()), std::nullopt);
  root.Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(CgroupCoreQuota(root.path()), 1U);
}

}  // namespace
}  // namespace weft
