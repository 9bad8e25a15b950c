// Runs `serve` and `proxy` under a crowd of clients, signals and shortages of descriptors. They
// must give every byte right, and end where they began. CONTRIBUTING.md has the full-size command.

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/soak/crowd.h"
#include "weft/tools/soak/subject.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

void Trouble(int kind, absl::Duration length, const TempDirectory& site, const Subject& subject,
             Crowd& crowd) {
  if (kind == 0) {
    crowd.Excuse(absl::InfiniteDuration());
    // The few numbers that come free below the limit are fought over by accepts, connects and
    // opens.
    const rlim_t usual = subject.LimitDescriptors(subject.Descriptors() / 2);
    for (const auto& file : std::filesystem::directory_iterator(site.path())) {
      last_write_time(file,
                      std::filesystem::file_time_type::clock::now());  // Serve must reopen it.
    }
    crowd.RunFor(length);
    subject.LimitDescriptors(usual);
    crowd.Excuse(absl::ZeroDuration());
  } else if (kind == 1) {
    subject.Signal(SIGSTOP);
    crowd.RunFor(absl::Milliseconds(200));
    subject.Signal(SIGCONT);
  } else {
    for (const int signal : {SIGQUIT, SIGURG, SIGPIPE, SIGCHLD, SIGWINCH}) subject.Signal(signal);
  }
}

class SoakTest : public BackendTest {
  void SetUp() override { SkipIfRefused(); }
};
WEFT_ON_EACH_BACKEND(SoakTest);

TEST_P(SoakTest, EveryByteIsRightAndNothingIsLeft) {
  const TempDirectory site;
  std::vector<std::string> files;
  for (const size_t size : {4096, 1, 20'000, 300'000, 0, 5'000'000}) {
    files.push_back(Pattern(size + files.size()).substr(files.size()));
    site.Write(absl::StrCat(files.size() - 1), files.back());
  }
  const std::string backend = BackendFlag(GetParam());
  const Subject serve({"tools/serve/serve", "--port=0", "--threads=2", backend, site.path()});
  const Subject proxy({"tools/proxy/proxy", "--port=0", "--threads=2", backend,
                       "--connect_timeout=40s",
                       absl::StrCat("--upstream=127.0.0.1:", serve.port())});

  Crowd crowd(files, {serve.port(), proxy.port()}, absl::GetFlag(FLAGS_connections));
  const absl::Duration time = absl::GetFlag(FLAGS_time);
  const absl::Time end = absl::Now() + time;
  for (int round = 0; (round < 6 || absl::Now() < end) && !HasFailure(); ++round) {
    const absl::Duration length = std::min(time / 9, absl::Seconds(5));
    crowd.RunFor(length);
    Trouble(round % 3, length, site, round % 2 == 0 ? serve : proxy, crowd);
  }
  crowd.Disperse();

  const Crowd::Counts& counts = crowd.counts();
  std::puts(absl::StrCat(counts.replies, " replies of ", counts.bytes >> 20, " MiB on ",
                         counts.connections, " connections, ", counts.most_open, " at once; ",
                         counts.resets, " resets, ", counts.stalls, " stalls, ", counts.excused,
                         " refused in a shortage")
                .c_str());
  EXPECT_GT(counts.replies, 0U);
  serve.ExpectBaseline();
  proxy.ExpectBaseline();
}

}  // namespace
}  // namespace weft::testing
