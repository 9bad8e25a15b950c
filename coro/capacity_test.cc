// What parked fibers cost, and what happens when no more fit.

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/coro/event.h"
#include "weft/coro/scope.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

// Resident memory and page tables, in KiB.
int64_t Footprint() {
  int64_t total = 0;
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmRSS:") || line.starts_with("VmPTE:"))
      total += std::stoll(line.substr(6));
  }
  return total;
}

// Parks up to `count` fibers, calls `look`, and lets them go. Returns why a spawn failed, if one
// did.
template <typename Look>
absl::Status Burst(size_t count, Look look) {
  Event go;
  size_t parked = 0;
  absl::Status status;
  EXPECT_OK(WithScope([&](Scope& scope) {
    size_t spawned = 0;
    for (; spawned < count; ++spawned) {
      status = scope.Spawn([&] { return ++parked, go.Wait(); });
      if (!status.ok()) break;
    }
    while (parked < spawned) Yield();  // NOLINT(bugprone-infinite-loop): other fibers count.
    look();
    go.Set();
  }));
  return status;
}

// A tenth of a million, to be quick. //tools/bench:parked measures the whole.
WEFT_TEST(Capacity, AParkedFiberTakesUnder5KibAndGivesItBack) {
  constexpr int64_t kFibers = 100'000;
  if (testing::kSanitized || getpagesize() != 4096)
    GTEST_SKIP() << "fibers are larger in this build";
  constexpr int kGuardInstall = 102;
  if (madvise(nullptr, 0, kGuardInstall) != 0) GTEST_SKIP() << "this kernel has no guard regions";
  const int64_t before = Footprint();
  int64_t peak = 0;
  EXPECT_OK(Burst(kFibers, [&] {
    peak = Footprint();
    std::ifstream maps("/proc/self/maps");
    EXPECT_LT(std::count(std::istreambuf_iterator<char>(maps), {}, '\n'), kFibers / 20);
  }));
  EXPECT_LT(peak - before, 5 * kFibers);
  while (Footprint() - before >= (peak - before) / 20) EXPECT_OK(Sleep(absl::Milliseconds(100)));
}

TEST(Capacity, WithoutGuardRegionsSpawnFailsCleanlyAtTheMappingLimit) {
  size_t mappings = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> mappings;
  if (testing::kSanitized || mappings > 1'100'000) GTEST_SKIP() << "the limit is too far to reach";
  auto fill = [&] {
    const absl::Status status = Burst(mappings, [] {
      EXPECT_OK(Sleep(absl::Microseconds(1)));
      EXPECT_EQ(std::string(size_t{8} << 20, 'x').back(), 'x');  // malloc can still map.
    });
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_NE(status.message().find("raise the vm.max_map_count"), std::string::npos) << status;
    EXPECT_OK(Burst(5000, [] {}));
  };
  std::thread([&] {
    testing::FailSystemCall(SYS_madvise, EINVAL);
    testing::RunInFiber(fill);
  }).join();
}

}  // namespace
}  // namespace weft
