// Child processes, with straight-line calls. "weft/loop/process.h" describes the options.
//
//   WEFT_ASSIGN_OR_RETURN(weft::Captured git, weft::Capture({.command = {"git", "status"}}));
//   if (git.status.ok()) Use(git.output);
//
// Threads: fibers only, on one loop at a time. Each pipe is a Stream of its own.
// Lifetime: destroying a Subprocess that was not waited for kills the child and its descendants.
// The child is then reaped in the background.

#ifndef WEFT_CORO_SUBPROCESS_H_
#define WEFT_CORO_SUBPROCESS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/loop/process.h"

namespace weft {

class Subprocess {
 public:
  // Runs on the pool. If it is cancelled, nothing was started.
  static absl::StatusOr<Subprocess> Spawn(const ProcessOptions& options);

  pid_t pid() const { return process_.pid(); }
  // The pipes that were asked for. Others are closed. Close input() to send the end of the stream.
  DescriptorStream& input() { return input_; }
  DescriptorStream& output() { return output_; }
  DescriptorStream& errors() { return errors_; }

  absl::Status Signal(int signal);

  // A child that fails is not an error here: look at its status. Cancelling terminates the child
  // and its descendants, and returns once they are gone.
  absl::StatusOr<ExitStatus> Wait();

 private:
  Subprocess(Process process, std::string name);

  Process process_;
  std::string name_;
  DescriptorStream input_;
  DescriptorStream output_;
  DescriptorStream errors_;
};

struct Captured {
  ExitStatus status;
  std::string output;
  std::string errors;
};

// Runs a child to its end, feeds it `input`, and collects what it writes to streams that the
// options leave to be inherited. More than `max_size` bytes on either is ResourceExhausted. That,
// or cancelling, ends the child and its descendants, as Subprocess::Wait does.
absl::StatusOr<Captured> Capture(ProcessOptions options, std::string_view input = {},
                                 size_t max_size = size_t{64} << 20);

}  // namespace weft

#endif  // WEFT_CORO_SUBPROCESS_H_
