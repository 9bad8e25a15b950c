#include "weft/net/sim/internal/search/sweep.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

#include "absl/base/config.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "weft/loop/support/print_raw.h"
#include "weft/loop/unique_fd.h"
#include "weft/queue/require.h"
#include "weft/threadpool/cores.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/lsan_interface.h>
#endif

namespace weft::sim::internal {
namespace {

constexpr absl::Duration kBetweenReports = absl::Seconds(5);
#ifdef ABSL_HAVE_THREAD_SANITIZER
constexpr size_t kMaxWorkers = 1;  // TSan lets the child of a process with threads start none.
#else
constexpr size_t kMaxWorkers = 256;
#endif

void Lower(std::atomic<uint64_t>& value, uint64_t to) {
  for (uint64_t old = value; to < old && !value.compare_exchange_weak(old, to);) {
  }
}

}  // namespace

struct Sweep::Shared {
  std::atomic<uint64_t> next;
  std::atomic<uint64_t> excused_exits = 0;
  std::atomic<bool> leaked = false;
  std::atomic<uint64_t> failed = UINT64_MAX;               // The lowest seed that has.
  std::array<std::atomic<uint64_t>, kMaxWorkers> seeds{};  // What each worker is running, or 0.
};

void Sweep::Merge(const States& states) {
  for (const auto& [name, reached] : states) states_[name] |= reached;
}

void Sweep::ShowProgress(uint64_t done) {
  const absl::Time now = absl::Now();
  if (now - shown_ < kBetweenReports || done == 0) return;
  shown_ = now;
  const double rate = static_cast<double>(done) / absl::ToDoubleSeconds(now - start_);
  const absl::Duration left =
      absl::Ceil(absl::Seconds(static_cast<double>(total_ - done) / rate), absl::Seconds(1));
  support::PrintRaw(absl::StrCat(done, " of ", total_, " seeds, at ", std::round(rate * 10) / 10,
                                 " a second; ", left, " left\n")
                        .c_str());
}

std::optional<Outcome> Sweep::RunOne(const Scenario& scenario) {
  Outcome outcome =
      trial_.Run(scenario, prints_traces_ ? Trial::Record::kAlways : Trial::Record::kIfFailed);
  if (prints_traces_) std::fputs(outcome.trace.c_str(), stdout);
  Merge(outcome.states);
  excused_exits_ += outcome.excused_exits;
  if (!outcome.failed() && !outcome.skipped) return std::nullopt;
  return outcome;
}

std::optional<Outcome> Sweep::RunHere(uint64_t first, uint64_t last) {
  for (uint64_t seed = first; seed <= last; ++seed) {
    if (std::optional<Outcome> outcome = RunOne({seed})) return outcome;
    ShowProgress(seed);
  }
  return std::nullopt;
}

void Sweep::Work(Shared& shared, size_t worker, uint64_t last, int states_file) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (uint64_t seed = 0; (seed = shared.next++) <= std::min<uint64_t>(last, shared.failed);) {
    shared.seeds[worker] = seed;
    const Outcome outcome = trial_.Run({seed});
    Merge(outcome.states);
    shared.excused_exits += outcome.excused_exits;
    if (outcome.failed() || outcome.skipped) Lower(shared.failed, seed);
  }
  std::string lines;
  for (const auto& [name, reached] : states_)
    absl::StrAppend(&lines, reached ? "+" : "-", absl::CEscape(name), "\n");
  std::fflush(nullptr);
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  if (__lsan_do_recoverable_leak_check() != 0) shared.leaked = true;
#endif
  if (write(states_file, lines.data(), lines.size()) == std::ssize(lines)) shared.seeds[worker] = 0;
  _exit(0);
}

std::optional<Outcome> Sweep::RunOnEveryCore(uint64_t first, uint64_t last) {
  if (first > last) return std::nullopt;
  const size_t count = std::min<uint64_t>({AvailableCores(), kMaxWorkers, last - first + 1});
  if (count == 1 || prints_traces_) return RunHere(first, last);
  void* const memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const UniqueFd states_file(memfd_create("states", MFD_CLOEXEC));
  WEFT_REQUIRE(
      memory != MAP_FAILED && states_file && fcntl(states_file.get(), F_SETFL, O_APPEND) == 0,
      "a search has no memory to share with its workers");
  const absl::Cleanup unmap = [memory] { munmap(memory, sizeof(Shared)); };
  Shared& shared = *new (memory) Shared{first};

  std::fflush(nullptr);
  std::map<size_t, pid_t> workers;
  for (size_t i = 0; i < count; ++i) {
    const pid_t pid = fork();
    WEFT_REQUIRE(pid >= 0, "a search could not start its workers");
    if (pid == 0) Work(shared, i, last, states_file.get());
    workers.emplace(i, pid);
  }
  while (!workers.empty()) {
    absl::SleepFor(absl::Milliseconds(5));
    std::erase_if(workers, [&](const auto& worker) {
      const auto [index, pid] = worker;
      if (shared.seeds[index] > shared.failed) kill(pid, SIGKILL);
      if (waitpid(pid, nullptr, WNOHANG) == 0) return false;
      if (const uint64_t died_in = shared.seeds[index]) Lower(shared.failed, died_in);
      return true;
    });
    ShowProgress(std::min(shared.next - 1, last));
  }

  excused_exits_ += shared.excused_exits;
  if (const uint64_t seed = shared.failed; seed <= last) {
    return RunOne({seed}).value_or(Outcome{
        {seed},
        absl::InternalError("it failed or died in a worker process, and passes when run again")});
  }
  if (shared.leaked) ADD_FAILURE() << "LeakSanitizer has reported a leak in a worker process";
  std::string lines(lseek(states_file.get(), 0, SEEK_END), '\0');
  lines.resize(std::max<ssize_t>(pread(states_file.get(), lines.data(), lines.size(), 0), 0));
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    std::string name;
    if (absl::CUnescape(line.substr(1), &name)) states_[name] |= line[0] == '+';
  }
  return std::nullopt;
}

}  // namespace weft::sim::internal
