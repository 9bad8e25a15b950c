#include "weft/coro/internal/diagnostics/watchdog.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "weft/coro/internal/diagnostics/thread_watch.h"
#include "weft/loop/support/block_signals.h"
#include "weft/loop/support/futex.h"
#include "weft/loop/support/print_raw.h"
#include "weft/loop/unique_fd.h"

namespace weft::internal {
namespace {

constexpr int kLooksPerThreshold = 4;

enum class Blocked : uint8_t { kOtherwise, kOnALock, kPerhapsOnALock };

// It allocates nothing, as the lock in question may be malloc's.
bool ReadThreadFile(pid_t thread, const char* name, std::span<char> text) {
  char path[64];
  absl::SNPrintF(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
  const UniqueFd file(open(path, O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? read(file.get(), text.data(), text.size() - 1) : -1;
  if (size >= 0) text[size] = '\0';
  return size >= 0;
}

Blocked HowBlocked(pid_t thread) {
  std::array<char, 256> text;
  if (!ReadThreadFile(thread, "syscall", text)) {
    // A process that has changed its user cannot read "syscall". "wchan" omits the time limit.
    const bool futex =
        ReadThreadFile(thread, "wchan", text) && absl::StrContains(text.data(), "futex");
    return futex ? Blocked::kPerhapsOnALock : Blocked::kOtherwise;
  }
  long number = 0;
  unsigned long time_limit = 0;  // The fourth argument.
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it.
  const bool in_call = std::sscanf(text.data(), "%ld %*x %*x %*x %lx", &number, &time_limit) == 2;
  return in_call && number == SYS_futex && time_limit == 0 ? Blocked::kOnALock
                                                           : Blocked::kOtherwise;
}

}  // namespace

void Watchdog::Start(const std::vector<ThreadWatch*>& watches) {
  if (threshold_ == absl::InfiniteDuration()) return;
  for (ThreadWatch* watch : watches) subjects_.push_back({.watch = watch});
  try {
    const support::BlockSignals blocked;
    thread_ = std::thread([this] {
      started_.store(1);
      support::FutexWake(&started_);
      Run();
    });
    pthread_setname_np(thread_.native_handle(), "weft-watchdog");
    // A thread's start-up may allocate, and that must be over before `main` begins.
    while (started_.load() == 0) support::FutexWait(started_);
  } catch (const std::system_error&) {
    subjects_.clear();  // A program that may have no more threads still runs.
  }
}

void Watchdog::Stop() {
  if (!thread_.joinable()) return;
  stopped_.store(1);
  support::FutexWake(&stopped_);
  Wake();
  thread_.join();
}

void Watchdog::Wake() {
  if (awake_.exchange(1) == 0) support::FutexWake(&awake_);
}

bool Watchdog::AnyRunsFibers() const {
  return std::ranges::any_of(subjects_, [](const Subject& s) { return s.watch->runs_fibers(); });
}

bool Watchdog::Pause(absl::Duration duration) {
  const timespec limit = absl::ToTimespec(duration);
  support::FutexWait(stopped_, &limit);
  return stopped_.load() == 0;
}

void Watchdog::Run() {
  do {
    for (Subject& subject : subjects_) Look(subject);
    if (AnyRunsFibers()) continue;
    awake_.store(0);
    if (AnyRunsFibers() || stopped_.load() != 0) awake_.store(1);
    while (awake_.load() == 0) support::FutexWait(awake_);
  } while (Pause(std::max(threshold_ / kLooksPerThreshold, absl::Milliseconds(1))));
}

// It counts looks, not time, so that a process which was stopped is not reported.
void Watchdog::Look(Subject& subject) {
  ThreadWatch& watch = *subject.watch;
  if (!watch.runs_fibers()) {
    subject.looks_asleep = 0;
    return;
  }
  const absl::Duration cpu_time = watch.CpuTime();
  const bool slept = std::exchange(subject.cpu_time, cpu_time) == cpu_time;
  subject.looks_asleep = slept ? std::min(subject.looks_asleep + 1, kLooksPerThreshold) : 0;
  const uint64_t run = watch.scheduler().switches();
  if (subject.looks_asleep < kLooksPerThreshold || subject.reported_switch == run) return;

  watch.PrepareDeadlockReport();
  const Blocked blocked = HowBlocked(watch.thread_id());
  if (blocked == Blocked::kOtherwise || watch.CpuTime() != cpu_time) return;
  subject.reported_switch = run;
  if (blocked == Blocked::kOnALock) {
    watch.RequestDeadlockReport();
    if (!Pause(absl::Milliseconds(500)) || watch.deadlock_report_began()) return;
  }
  // Signalling was unsafe, or the handler never ran. TSan, for example, delays signals while a
  // thread waits for a static's initialiser.
  char line[256];
  absl::SNPrintF(line, sizeof line,
                 "weft: loop %d is blocked on a lock, and cannot give a backtrace\n"
                 "    likely cause: a static initialiser or a std::mutex that is held across a "
                 "wait; use weft::Lazy or weft::Mutex\n",
                 watch.scheduler().index());
  support::PrintRaw(line);
}

}  // namespace weft::internal
