// What the server tools share: their common flags, start-up line and exit codes.

#ifndef WEFT_TOOLS_COMMON_SERVER_MAIN_H_
#define WEFT_TOOLS_COMMON_SERVER_MAIN_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/stack.h"
#include "weft/net/serve.h"
#include "weft/net/tcp.h"

namespace weft::tools {

using Arguments = absl::Span<char* const>;

struct Tool {
  std::string_view usage;
  uint16_t default_port = 0;
  size_t max_arguments = 0;
  size_t stack_size = kDefaultStackSize;
  // As a matter of course, so malloc is left to keep them.
  bool allocates_large_blocks = false;
};

// Each tool defines this.
extern const Tool kTool;

// Parses the common flags, and runs `main` with the other arguments under RunMain, with a fiber
// dump on SIGQUIT. Relative paths start from where the user typed the command, under `bazel run`
// too.
int ServerMain(int argc, char** argv, absl::FunctionRef<absl::Status(Arguments)> main);

net::ServeOptions ServeOptionsFromFlags();

// Listens on --host, at the `port` that was given for `flag`.
absl::StatusOr<net::TcpListener> ListenOn(std::string_view flag, int port);

// Listens where the flags say, and prints the one start-up line, which ends with `more`.
absl::StatusOr<net::TcpListener> ListenAndAnnounce(std::string_view url_scheme = {},
                                                   std::string_view more = {});

}  // namespace weft::tools

#endif  // WEFT_TOOLS_COMMON_SERVER_MAIN_H_
