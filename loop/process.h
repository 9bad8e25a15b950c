// Child processes.
//
//   weft::Result<weft::Process> child =
//       weft::Process::Spawn(loop.host(), {.command = {"ls", "-l"}, .output =
//       weft::Stdio::Pipe()});
//   loop.Start(read_, weft::IoRequest::Read(child->output(), buffer_), ...);
//   wait_.Start(loop, *child, [](weft::Result<weft::ExitStatus> status) { ... });
//
// A child gets no descriptors but its standard three, no blocked signals and no ignored ones. Exit
// is learnt from a pidfd (Linux 5.4), so SIGCHLD is left alone. It must not be set to SIG_IGN.
//
// Cancelling a wait, or destroying the Process, also ends what the child has started, such as a
// shell's pipeline. They are found in /proc, which takes a free descriptor. That spares any that
// has called setsid, and one whose parent has ended and that holds none of the child's pipes. What
// a child leaves running when it exits by itself is not touched.
//
// Threads: one at a time. While a wait is pending, its loop's.
// Lifetime: destroying a Process whose child has not been waited for kills the child, which is then
// reaped in the background. Moving or destroying it during a wait stops the program.

#ifndef WEFT_LOOP_PROCESS_H_
#define WEFT_LOOP_PROCESS_H_

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "weft/loop/callback.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/internal/descendants.h"
#include "weft/loop/loop.h"
#include "weft/loop/result.h"
#include "weft/loop/timer.h"

namespace weft {

// Where one of a child's standard streams leads.
struct Stdio {
  static Stdio Inherit() { return {}; }
  static Stdio Null() { return {.kind = Kind::kNull}; }
  // To the Process's input(), output() or errors().
  static Stdio Pipe() { return {.kind = Kind::kPipe}; }
  // To a copy of `fd`, which is made blocking, as programs expect. That affects the original too.
  static Stdio Fd(int fd) { return {.kind = Kind::kFd, .fd = fd}; }
  // For `errors`: wherever `output` leads.
  static Stdio Output() { return {.kind = Kind::kOutput}; }

  enum class Kind : uint8_t { kInherit, kNull, kPipe, kFd, kOutput };
  Kind kind = Kind::kInherit;
  int fd = -1;
};

struct ProcessOptions {
  // The program and its arguments. No shell is involved. A program without a '/' is looked for in
  // this process's PATH, and a relative one starts from `directory`.
  std::vector<std::string> command;
  // Changes to the environment. An empty optional removes the variable.
  std::map<std::string, std::optional<std::string>> environment;
  bool inherit_environment = true;
  // Empty means this process's. An inherited PWD is made to agree.
  std::string directory;
  Stdio input;
  Stdio output;
  Stdio errors;
  // Signal and cancelling then reach the whole group. The child cannot read the terminal, and the
  // terminal's signals do not reach it.
  bool new_process_group = false;
  // From the SIGTERM that cancelling sends to the SIGKILL.
  absl::Duration kill_after = absl::Seconds(2);
};

struct ExitStatus {
  bool ok() const { return code == 0; }
  bool operator==(const ExitStatus&) const = default;

  int code = -1;   // -1 if a signal ended it.
  int signal = 0;  // 0 if it exited.
};

class Process {
 public:
  // Returns once the program is loaded, which reads the disk; where that may stall, call it on the
  // pool. A program or directory that is missing gives ENOENT, and a simulated host ENOTSUP.
  static Result<Process> Spawn(Host& host, const ProcessOptions& options);

  Process() = default;
  Process(Process&&) noexcept = default;
  Process& operator=(Process&& other) noexcept;
  ~Process() { KillAndForget(); }

  pid_t pid() const { return pid_; }
  // This side's ends of the pipes that were asked for. Others are closed.
  Descriptor& input() { return input_; }
  Descriptor& output() { return output_; }
  Descriptor& errors() { return errors_; }

  // Returns 0 or an errno: ESRCH once the child is reaped, so it never hits a reused pid.
  int Signal(int signal);
  // Set once a wait has reaped the child, even a cancelled wait.
  const std::optional<ExitStatus>& exit_status() const { return exit_status_; }

 private:
  friend class ProcessWait;

  int SignalChild(int signal);
  int SignalAll(int signal);
  void KillAndForget();

  support::Origin origin_;
  pid_t pid_ = -1;
  Descriptor pidfd_;  // Open until the child is reaped.
  Descriptor input_;
  Descriptor output_;
  Descriptor errors_;
  bool signals_group_ = false;
  internal::Descendants descendants_;
  absl::Duration kill_after_;
  std::optional<ExitStatus> exit_status_;
};

// Waits for a child to end, and reaps it. Threads and lifetime: as Operation.
class ProcessWait {
 public:
  ~ProcessWait() { WEFT_REQUIRE(!pending(), "a wait cannot be destroyed before it completes"); }

  // Waiting again gives the same status.
  void Start(Loop& loop, Process& process, Callback<Result<ExitStatus>> done);
  // Terminates the child and its descendants. The wait then completes with ECANCELED; with
  // the child's status if it had already ended; or with EPERM if it cannot be signalled.
  void Cancel();

  bool pending() const { return reap_.pending() || timer_.active(); }

 private:
  void OnReaped(IoResult reaped);
  void FinishWithDescendants();

  Loop* loop_ = nullptr;
  Process* process_ = nullptr;
  Callback<Result<ExitStatus>> done_;
  Operation reap_;
  siginfo_t info_{};
  Timer timer_;
  Instant kill_at_;
  bool cancelled_ = false;
  bool terminated_ = false;
};

}  // namespace weft

#endif  // WEFT_LOOP_PROCESS_H_
