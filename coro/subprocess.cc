#include "weft/coro/subprocess.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/offload/await.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"

namespace weft {

Subprocess::Subprocess(Process process, std::string name)
    : process_(std::move(process)),
      name_(std::move(name)),
      input_(std::move(process_.input())),
      output_(std::move(process_.output())),
      errors_(std::move(process_.errors())) {}

absl::StatusOr<Subprocess> Subprocess::Spawn(const ProcessOptions& options) {
  if (options.command.empty()) return InvalidInput("spawn: the command is empty");
  const std::string& program = options.command[0];
  Host& host = CurrentLoop().host();
  absl::StatusOr<Result<Process>> process = Offload([&] { return Process::Spawn(host, options); });
  if (process.ok() && process->ok()) return Subprocess(**std::move(process), program);

  const std::string subject =
      options.directory.empty() ? program : absl::StrCat(program, " in ", options.directory);
  if (absl::IsResourceExhausted(process.status()))
    return internal::OverloadedStatus("spawn", subject);
  return ErrnoStatus(process.ok() ? process->error() : ErrnoOf(process.status()), "spawn", subject);
}

absl::Status Subprocess::Signal(int signal) {
  return ErrnoStatus(process_.Signal(signal), "signal", name_);
}

absl::StatusOr<ExitStatus> Subprocess::Wait() {
  // No early return if already cancelled: the child still has to be terminated and reaped.
  ProcessWait wait;
  const Result<ExitStatus> status = internal::Await<Result<ExitStatus>>(
      "process", wait, Errno{0}, [&](auto done) { wait.Start(CurrentLoop(), process_, done); });
  if (!status.ok()) return internal::RequestStatus(status.error(), "wait for", name_);
  return *status;
}

absl::StatusOr<Captured> Capture(ProcessOptions options, std::string_view input, size_t max_size) {
  for (Stdio* stdio : {&options.input, &options.output, &options.errors}) {
    if (stdio->kind == Stdio::Kind::kInherit) *stdio = Stdio::Pipe();
  }
  if (!input.empty() && options.input.kind != Stdio::Kind::kPipe) {
    return InvalidInput("Capture was given input, but the options send it elsewhere");
  }
  WEFT_ASSIGN_OR_RETURN(Subprocess child, Subprocess::Spawn(options));

  Captured captured;
  auto feed = [&] {
    if (!child.input().descriptor().is_open()) return absl::OkStatus();
    const absl::Status status = child.input().WriteAll(input);
    child.input().Close().IgnoreError();
    return ErrnoOf(status) == EPIPE ? absl::OkStatus() : status;  // It need not read everything.
  };
  auto collect = [max_size](DescriptorStream& from, std::string& into) -> absl::Status {
    if (!from.descriptor().is_open()) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(into, from.ReadToEnd(max_size));
    return absl::OkStatus();
  };
  const absl::Status status = All(
      feed, [&] { return collect(child.output(), captured.output); },
      [&] { return collect(child.errors(), captured.errors); });

  // Only now, as reaping the child gives up the means to end its descendants.
  const CancelHandle give_up;
  const CancelOn block(give_up);
  if (!status.ok()) give_up.Cancel();
  const absl::StatusOr<ExitStatus> exit = child.Wait();
  WEFT_RETURN_IF_ERROR(status);
  WEFT_ASSIGN_OR_RETURN(captured.status, exit);
  return captured;
}

}  // namespace weft
