#include "weft/loop/process.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "weft/loop/internal/launch.h"
#include "weft/loop/support/block_signals.h"

namespace weft {
namespace {

// Even a killed process can take long to die, so a thread does the waiting.
void ReapInBackground(pid_t pid) {
  auto reap = [pid] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); };
  try {
    const support::BlockSignals blocked;
    std::thread(reap).detach();
  } catch (const std::system_error&) {
    reap();
  }
}

std::vector<internal::PipeEnd> ChildsEnds(const std::array<Descriptor, 3>& own_ends) {
  std::vector<internal::PipeEnd> ends;
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat status;
        own_ends[number].is_open() && fstat(own_ends[number].fd(), &status) == 0)
      ends.push_back({.inode = status.st_ino, .writes = number != STDIN_FILENO});
  }
  return ends;
}

}  // namespace

Result<Process> Process::Spawn(Host& host, const ProcessOptions& options) {
  if (const int error = host.AllowReal("a child process")) return Errno{error};
  Result<internal::Launched> child = internal::Launch(options);
  if (!child.ok()) return Errno{child.error()};

  const IoResult pidfd = ResultOf(syscall(SYS_pidfd_open, child->pid, 0));
  if (!pidfd.ok()) {
    if (pidfd.error() == ESRCH) return Errno{ECHILD};  // Something else has reaped it.
    kill(child->pid, SIGKILL);
    ReapInBackground(child->pid);
    return Errno{pidfd.error()};
  }
  Process process;
  process.pid_ = child->pid;
  process.pidfd_ = {host, static_cast<int>(*pidfd), Descriptor::Kind::kPipe};
  process.descendants_ = {child->pid, options.new_process_group, ChildsEnds(child->pipes)};
  process.input_ = std::move(child->pipes[STDIN_FILENO]);
  process.output_ = std::move(child->pipes[STDOUT_FILENO]);
  process.errors_ = std::move(child->pipes[STDERR_FILENO]);
  process.signals_group_ = options.new_process_group;
  process.kill_after_ = options.kill_after;
  return process;
}

Process& Process::operator=(Process&& other) noexcept {
  if (this == &other) return *this;
  std::destroy_at(this);
  return *std::construct_at(this, std::move(other));
}

int Process::SignalChild(int signal) {
  if (!pidfd_.is_open()) return ESRCH;
  return ErrorOf(syscall(SYS_pidfd_send_signal, pidfd_.fd(), signal, nullptr, 0));
}

// It asks the pidfd first, as the child may have been reaped for a wait whose callback has yet to
// run.
int Process::Signal(int signal) {
  if (!signals_group_) return SignalChild(signal);
  const int error = SignalChild(0);
  return error != 0 ? error : ErrorOf(kill(-pid_, signal));
}

int Process::SignalAll(int signal) {
  const int error = SignalChild(0);
  // A wait that is pending may have reaped it a moment ago, and left its descendants.
  if (error == ESRCH && !pidfd_.busy()) return error;
  if (!descendants_.Signal(signal)) SignalChild(signal);
  return error;
}

void Process::KillAndForget() {
  WEFT_REQUIRE(!pidfd_.busy(), "a process cannot be destroyed while a wait for it is pending");
  if (!origin_.forked() && SignalAll(SIGKILL) != ESRCH) ReapInBackground(pid_);
}

void ProcessWait::Start(Loop& loop, Process& process, Callback<Result<ExitStatus>> done) {
  loop.Start(reap_, {.kind = IoRequest::Kind::kReap, .descriptor = &process.pidfd_, .data = &info_},
             [this](IoResult reaped) { OnReaped(reaped); });
  loop_ = &loop;
  process_ = &process;
  done_ = done;
  cancelled_ = terminated_ = false;
}

void ProcessWait::Cancel() {
  if (!pending() || !process_->pidfd_.is_open() || std::exchange(cancelled_, true)) return;
  loop_->RequireOwnThread();
  pollfd ended{.fd = process_->pidfd_.fd(), .events = POLLIN};
  terminated_ = poll(&ended, 1, 0) == 0;
  kill_at_ = loop_->Now() + process_->kill_after_;
  const int error = process_->SignalAll(SIGTERM);
  if (error == EPERM && terminated_) return loop_->Cancel(reap_);  // It has become another user.
  timer_.StartAt(*loop_, kill_at_, [this] { process_->SignalAll(SIGKILL); });
}

void ProcessWait::OnReaped(IoResult reaped) {
  timer_.Stop();
  if (reaped.ok()) {
    process_->exit_status_ = info_.si_code == CLD_EXITED ? ExitStatus{.code = info_.si_status}
                                                         : ExitStatus{.signal = info_.si_status};
  }
  if (reaped.ok() || reaped.error() == ECHILD) process_->pidfd_.Close();
  if (!process_->exit_status_)
    return done_(Errno{reaped.error() == ECANCELED ? EPERM : reaped.error()});
  FinishWithDescendants();
}

// Descendants are not this process's children, so only asking shows them gone.
void ProcessWait::FinishWithDescendants() {
  constexpr absl::Duration kAskEvery = absl::Milliseconds(10);
  if (cancelled_ && process_->descendants_.AnyLeft()) {
    if (loop_->Now() < kill_at_)
      return timer_.Start(*loop_, kAskEvery, [this] { FinishWithDescendants(); });
    process_->descendants_.Signal(SIGKILL);
  }
  if (terminated_) return done_(Errno{ECANCELED});
  done_(*process_->exit_status_);
}

}  // namespace weft
