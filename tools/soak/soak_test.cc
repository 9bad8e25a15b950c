// Runs `serve` and `proxy` under a crowd of clients, signals and shortages of descriptors. They
// must give every byte right, and end where they began. CONTRIBUTING.md has the full-size command.

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/config.h"
#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/soak/crowd.h"
#include "weft/tools/testing/program.h"

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

ABSL_FLAG(absl::Duration, time, absl::Seconds(3), "How long the crowd stays, on each back end.");
ABSL_FLAG(int, connections, kSanitized ? 300 : 1200, "Half go to serve, and half through proxy.");

namespace weft::testing {
namespace {

// How far above its start a program may end, for code paged in and tables that have grown.
int64_t SpareKib(size_t most_open) {
  if (kSanitized) return INT32_MAX;              // A sanitizer holds on to what is freed.
  return most_open < 1000 ? 32 << 10 : 8 << 10;  // What a few hundred leave is not trimmed.
}

class Subject {
 public:
  explicit Subject(std::vector<std::string> command)
      : name_(command[0]), program_(std::move(command)) {
    std::puts(absl::StrCat(name_, ": ", program_.last_line()).c_str());
  }
  ~Subject() {
    program_.Signal(SIGTERM);
    reader_.join();
    EXPECT_EQ(program_.Wait(), 0) << output_.substr(output_.size() -
                                                    std::min<size_t>(output_.size(), 20'000));
  }

  uint16_t port() const { return port_; }
  void Signal(int signal) const { program_.Signal(signal); }

  size_t Descriptors() const { return Open().size(); }

  // Returns the limit that it had.
  rlim_t LimitDescriptors(rlim_t count) const {
    rlimit limit{};
    EXPECT_EQ(prlimit(program_.pid(), RLIMIT_NOFILE, nullptr, &limit), 0);
    std::swap(limit.rlim_cur, count);
    EXPECT_EQ(prlimit(program_.pid(), RLIMIT_NOFILE, &limit, nullptr), 0);
    return count;
  }

  void ExpectBaseline(int64_t spare_kib) const {
    auto back = [&] { return Descriptors() == descriptors_ && Kib() < kib_ + spare_kib; };
    for (int tries = 0; tries < 300 && !back(); ++tries) absl::SleepFor(absl::Milliseconds(100));
    EXPECT_TRUE(back()) << ::testing::PrintToString(Open());
    std::puts(absl::StrCat(name_, ": descriptors ", descriptors_, " then ", Descriptors(),
                           ", memory ", kib_, " KiB then ", Kib(), ", at most ",
                           program_.Status("VmHWM"))
                  .c_str());
  }

 private:
  // What its descriptors lead to. A fiber dump leaves the programs that it has read symbols from
  // open.
  std::vector<std::string> Open() const {
    const std::string process = absl::StrCat("/proc/", program_.pid());
    std::ifstream file(process + "/maps");
    const std::string mapped(std::istreambuf_iterator<char>(file), {});
    std::vector<std::string> targets;
    for (const auto& entry : std::filesystem::directory_iterator(process + "/fd")) {
      std::error_code closed;
      const std::string target = std::filesystem::read_symlink(entry, closed);
      if (!closed && !(target.starts_with('/') && absl::StrContains(mapped, " " + target + "\n"))) {
        targets.push_back(target);
      }
    }
    return targets;
  }
  // The directories that it looked at while starting are closed in the background.
  size_t DescriptorsAtRest() const {
    auto is_directory = [](const std::string& path) { return std::filesystem::is_directory(path); };
    while (std::ranges::any_of(Open(), is_directory)) absl::SleepFor(absl::Milliseconds(1));
    return Descriptors();
  }
  int64_t Kib() const { return program_.Status("VmRSS") + program_.Status("VmPTE"); }

  const std::string name_;
  Program program_;
  const uint16_t port_ = program_.ReadPort();
  const size_t descriptors_ = DescriptorsAtRest();
  const int64_t kib_ = Kib();
  std::string output_;
  std::thread reader_{[this] { output_ = program_.ReadRest(); }};
};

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

// With little locked memory the first loops use it up, and the rest must be free to fall back.
std::string BackendFlag(BackendKind kind) {
  if (kind == BackendKind::kIoUring && LittleLockedMemory()) kind = BackendKind::kAuto;
  return "--backend=" + AbslUnparseFlag(kind);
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
  serve.ExpectBaseline(SpareKib(counts.most_open));
  proxy.ExpectBaseline(SpareKib(counts.most_open));
}

}  // namespace
}  // namespace weft::testing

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
