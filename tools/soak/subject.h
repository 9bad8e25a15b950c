// A program under a soak, and the soak's flags.

#ifndef WEFT_TOOLS_SOAK_SUBJECT_H_
#define WEFT_TOOLS_SOAK_SUBJECT_H_

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/flags/declare.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/tools/testing/program.h"

ABSL_DECLARE_FLAG(absl::Duration, time);
ABSL_DECLARE_FLAG(int, connections);

namespace weft::testing {

// How far above its start a program may end, for code paged in and tables that have grown.
inline int64_t SpareKib() {
  if (kSanitized) return INT32_MAX;  // A sanitizer holds on to what is freed.
  return 8 << 10;
}

// With little locked memory the first loops use it up, and the rest must be free to fall back.
inline std::string BackendFlag(BackendKind kind) {
  if (kind == BackendKind::kIoUring && LittleLockedMemory()) kind = BackendKind::kAuto;
  return "--backend=" + AbslUnparseFlag(kind);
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
  int64_t PeakKib() const { return program_.Status("VmHWM"); }

  // Returns the limit that it had.
  rlim_t LimitDescriptors(rlim_t count) const {
    rlimit limit{};
    EXPECT_EQ(prlimit(program_.pid(), RLIMIT_NOFILE, nullptr, &limit), 0);
    std::swap(limit.rlim_cur, count);
    EXPECT_EQ(prlimit(program_.pid(), RLIMIT_NOFILE, &limit, nullptr), 0);
    return count;
  }

  // Leaves it this much more address space than it has now.
  void LimitAddressSpace(rlim_t spare) const {
    const rlim_t size = spare == RLIM_INFINITY ? spare : program_.Status("VmSize") * 1024 + spare;
    const rlimit limit{size, RLIM_INFINITY};
    EXPECT_EQ(prlimit(program_.pid(), RLIMIT_AS, &limit, nullptr), 0);
  }

  void ExpectBaseline(size_t pooled_descriptors = 0) const {
    auto back = [&] {
      return Descriptors() - descriptors_ <= pooled_descriptors && Kib() < kib_ + SpareKib();
    };
    for (int tries = 0; tries < 300 && !back(); ++tries) absl::SleepFor(absl::Milliseconds(100));
    EXPECT_TRUE(back()) << ::testing::PrintToString(Open());
    std::puts(absl::StrCat(name_, ": descriptors ", descriptors_, " then ", Descriptors(),
                           ", memory ", kib_, " KiB then ", Kib(), ", at most ", PeakKib())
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

}  // namespace weft::testing

#endif  // WEFT_TOOLS_SOAK_SUBJECT_H_
