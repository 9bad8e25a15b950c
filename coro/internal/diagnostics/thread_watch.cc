#include "weft/coro/internal/diagnostics/thread_watch.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "weft/coro/internal/diagnostics/backtrace.h"
#include "weft/coro/status.h"
#include "weft/loop/support/chained_signal.h"
#include "weft/loop/support/print_raw.h"

namespace weft::internal {
namespace {

// SIGURG is ignored by default, passed on quietly by debuggers, and of almost no other use.
constexpr int kStallSignal = SIGURG;
constexpr size_t kMinSignalStack = size_t{32} << 10;

void OnFault(int signal, siginfo_t* info, void* context);

constinit thread_local ThreadWatch* current_watch = nullptr;
constinit support::ChainedSignal fault_signal(SIGSEGV, OnFault);
constinit support::ChainedSignal stall_signal(kStallSignal, ThreadWatch::OnStallSignal);

void OnFault(int signal, siginfo_t* info, void* context) {
  ThreadWatch::ReportOverflow(*info);
  if (fault_signal.Forward(info, context)) return;
  std::signal(signal, SIG_DFL);
  if (info->si_code <= 0) raise(signal);  // A real fault happens again by itself.
}

// Returns whether it was blocked on this thread before.
bool MaskStallSignal(int how) {
  sigset_t set, before;
  sigemptyset(&set);
  sigaddset(&set, kStallSignal);
  pthread_sigmask(how, &set, &before);
  return sigismember(&before, kStallSignal) == 1;
}

bool InGuardOf(const Fiber& fiber, const void* address) {
  const auto bottom = reinterpret_cast<uintptr_t>(fiber.stack.memory.data());
  return bottom - reinterpret_cast<uintptr_t>(address) - 1 < kStackGuardSize;
}

// Names the kind of lock, from the innermost frame that belongs to one.
const char* LikelyCause(const Backtrace& backtrace) {
  for (void* address : backtrace.frames()) {
    char buffer[400];
    const std::string_view frame = DescribeFrame(address, buffer);
    auto has = [frame](std::string_view name) { return absl::StrContains(frame, name); };
    if (has(" __cxa_guard_acquire"))
      return "another fiber is waiting inside the initialiser of this static; use weft::Lazy";
    if (has("pthread_once") || has("::call_once") || has("CallOnce"))
      return "another fiber is waiting inside this call_once; use weft::Once";
    if (has("mutex_lock") || has("pthread_rwlock_") || has("Mutex::Lock"))
      return "another fiber holds this mutex across a wait; use weft::Mutex";
  }
  return "a thread's wait, such as std::future or std::condition_variable, stops every fiber of "
         "the loop; use Weft's own, or weft::Offload";
}

}  // namespace

ThreadWatch::ThreadWatch(Scheduler& scheduler, absl::Duration stall_threshold, Counter& stalls)
    : scheduler_(scheduler),
      threshold_(std::max(stall_threshold, absl::Milliseconds(1))),
      stalls_(stalls) {
  current_watch = this;
  fault_signal.Acquire();
}

absl::Status ThreadWatch::Start(bool reports_deadlocks) {
  // The program's own alternate stack stays, if a report fits on it. So does ASan's.
  sigaltstack(nullptr, &previous_stack_);
  if ((previous_stack_.ss_flags & SS_DISABLE) != 0 || previous_stack_.ss_size < kMinSignalStack) {
    WEFT_ASSIGN_OR_RETURN(signal_stack_, scheduler_.stack_pool().Acquire(kDefaultStackSize));
    const stack_t own{.ss_sp = signal_stack_->memory.data(),
                      .ss_size = signal_stack_->memory.size()};
    WEFT_RETURN_IF_ERROR(ErrnoStatus(ErrorOf(sigaltstack(&own, nullptr)), "sigaltstack"));
  }
  const bool reports_stalls = threshold_ != absl::InfiniteDuration();
  if (reports_stalls || reports_deadlocks) signal_was_blocked_ = MaskStallSignal(SIG_UNBLOCK);
  if (!reports_stalls) return absl::OkStatus();

  Backtrace::Here();  // The unwinder sets itself up on first use, which a handler must not do.
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kStallSignal;
  event.sigev_value.sival_ptr = &stall_signal;
  event._sigev_un._tid = thread_id_;
  timer_t timer = nullptr;
  WEFT_RETURN_IF_ERROR(
      ErrnoStatus(ErrorOf(timer_create(CLOCK_MONOTONIC, &event, &timer)), "timer_create"));
  stall_signal.Acquire();
  stall_timer_ = timer;
  return absl::OkStatus();
}

ThreadWatch::~ThreadWatch() {
  current_watch = nullptr;
  if (stall_timer_) {
    timer_delete(*stall_timer_);
    stall_signal.Release();
  }
  if (signal_was_blocked_) MaskStallSignal(SIG_BLOCK);
  if (prepared_for_deadlock_) stall_signal.Release();
  if (signal_stack_) {
    stack_t current;
    sigaltstack(nullptr, &current);
    if (current.ss_sp == signal_stack_->memory.data()) sigaltstack(&previous_stack_, nullptr);
    scheduler_.stack_pool().Release(*signal_stack_);
  }
  fault_signal.Release();
}

// Pushes the kernel's timer back. It is set for 1.5 thresholds, so that a stall which begins just
// before the next heartbeat has still lasted a whole threshold when it fires.
void ThreadWatch::Heartbeat() {
  if (!std::exchange(active_, false)) return SetStallTimer(absl::ZeroDuration());
  SetStallTimer(threshold_ * 1.5);
  heartbeat_.Start(scheduler_.loop(), threshold_ / 2, [this] { Heartbeat(); });
}

void ThreadWatch::SetStallTimer(absl::Duration delay) const {
  const itimerspec time{.it_value = absl::ToTimespec(delay)};
  timer_settime(*stall_timer_, 0, &time, nullptr);
}

void ThreadWatch::OnStallSignal(int, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool timer = info->si_code == SI_TIMER;
  if ((!timer && info->si_code != SI_QUEUE) || info->si_value.sival_ptr != &stall_signal) {
    stall_signal.Forward(info, context);
  } else if (current_watch != nullptr) {
    if (timer) {
      current_watch->ReportStall();
    } else {
      current_watch->ReportDeadlock();
    }
  }
  errno = saved_errno;
}

void ThreadWatch::ReportStall() {
  // This is under the threshold if the process was stopped, or a callback took the time.
  const absl::Duration held = scheduler_.loop().Now() - scheduler_.phase_start();
  if (current_fiber == nullptr) return SetStallTimer(threshold_);
  if (held < threshold_) return SetStallTimer(threshold_ - held);
  // Code with no unwind tables, such as a linker's PLT stub, gives a backtrace of one frame. The
  // fiber has usually left such code a moment later.
  constexpr int kMaxSamples = 8;
  const Backtrace backtrace = Backtrace::Here(/*in_signal_handler=*/true);
  if (backtrace.frames().size() <= 1 && ++poor_samples_ < kMaxSamples)
    return SetStallTimer(absl::Microseconds(100));
  poor_samples_ = 0;
  stalls_.Add();
  char fiber[400];
  char line[512];
  absl::SNPrintF(
      line, sizeof line, "weft: loop %d has been held for %d ms, and is running fiber %s\n",
      scheduler_.index(), absl::ToInt64Milliseconds(held), current_fiber->identity.Describe(fiber));
  support::PrintRaw(line);
  if (const uint64_t runs = scheduler_.switches() - switches_before_; runs > 1) {
    absl::SNPrintF(line, sizeof line, "    (the last of %d to run in that time)\n", runs);
    support::PrintRaw(line);
  }
  PrintBacktrace(backtrace);
}

absl::Duration ThreadWatch::CpuTime() const {
  clockid_t clock{};
  timespec time{};
  if (pthread_getcpuclockid(thread_, &clock) == 0) clock_gettime(clock, &time);
  return absl::DurationFromTimespec(time);
}

void ThreadWatch::PrepareDeadlockReport() {
  if (std::exchange(prepared_for_deadlock_, true)) return;
  Backtrace::Here();  // As in Start.
  stall_signal.Acquire();
}

void ThreadWatch::RequestDeadlockReport() {
  deadlock_report_began_ = false;
  pthread_sigqueue(thread_, kStallSignal, {.sival_ptr = &stall_signal});
}

void ThreadWatch::ReportDeadlock() {
  deadlock_report_began_ = true;
  if (current_fiber == nullptr) return;
  const Backtrace backtrace = Backtrace::Here(/*in_signal_handler=*/true);
  char fiber[400];
  char line[768];
  absl::SNPrintF(
      line, sizeof line, "weft: loop %d is blocked on a lock, in fiber %s\n    likely cause: %s\n",
      scheduler_.index(), current_fiber->identity.Describe(fiber), LikelyCause(backtrace));
  support::PrintRaw(line);
  PrintBacktrace(backtrace);
}

bool ThreadWatch::ReportOverflow(const siginfo_t& info) {
  if (current_watch == nullptr || info.si_code <= 0) return false;
  const Fiber* culprit = current_fiber;
  // In the midst of a switch, the stack in use is still that of the fiber before.
  if (culprit == nullptr || !InGuardOf(*culprit, info.si_addr)) {
    auto& fibers = current_watch->scheduler_.fibers();
    const auto found = std::ranges::find_if(
        fibers, [&](const Fiber& fiber) { return InGuardOf(fiber, info.si_addr); });
    if (found == fibers.end()) return false;
    culprit = &*found;
  }
  char fiber[400];
  char line[600];
  absl::SNPrintF(
      line, sizeof line,
      "weft: fiber %s overflowed its stack of %d KiB; raise stack_size, or keep less on it\n",
      culprit->identity.Describe(fiber), culprit->stack.memory.size() >> 10);
  support::PrintRaw(line);
  PrintBacktrace(Backtrace::Here(/*in_signal_handler=*/true));
  return true;
}

}  // namespace weft::internal
