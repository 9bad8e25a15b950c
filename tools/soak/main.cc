// The soak's flags, and the limits that it needs.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstdio>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "gtest/gtest.h"
#include "weft/tools/soak/subject.h"

ABSL_FLAG(absl::Duration, time, absl::Seconds(3), "How long the crowd stays, on each back end.");
ABSL_FLAG(int, connections, weft::testing::kSanitized ? 300 : 1200, "Clients at once.");

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // Huge pages would blur the count of memory.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const int connections = absl::GetFlag(FLAGS_connections);
  if (connections < 1 || connections * rlim_t{3} / 2 + 100 > files.rlim_max ||
      absl::GetFlag(FLAGS_time) > absl::Hours(24)) {
    std::fputs(
        "soak: --connections is from 1 to two thirds of ulimit -Hn, and --time at most 24h\n",
        stderr);
    return 1;
  }
  return RUN_ALL_TESTS();
}
