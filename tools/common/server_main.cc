#include "weft/tools/common/server_main.h"

#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weft/coro/dump.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/tools/common/flags.h"

ABSL_FLAG(std::string, host, "127.0.0.1",
          "The IPv4 or IPv6 address to listen on. 0.0.0.0 or :: means every interface.");
ABSL_FLAG(int, port, weft::tools::kTool.default_port, "The TCP port. 0 picks a free one.");
ABSL_FLAG(int, threads, 0, "How many event loops. 0 means one for each available core.");
ABSL_FLAG(weft::BackendKind, backend, weft::BackendKind::kAuto, "auto, io_uring or epoll.");
ABSL_FLAG(weft::tools::TimeFlag, grace_period, {weft::net::ServeOptions().grace_period},
          "How long work under way may go on after SIGINT or SIGTERM.");
ABSL_FLAG(weft::tools::TimeFlag, stall_threshold, {absl::Seconds(1)},
          "Reports a fiber that holds its loop for this long. inf turns that off.");

namespace weft::tools {
namespace {

absl::Status CheckRange(std::string_view flag, int value, int most) {
  if (value >= 0 && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("--", flag, "=", value, " is not from 0 to ", most));
}

absl::Status Prepare(Arguments arguments) {
  if (arguments.size() > kTool.max_arguments) {
    return absl::InvalidArgumentError(
        absl::StrCat("unexpected argument \"", arguments[kTool.max_arguments], "\"; try --help"));
  }
  WEFT_RETURN_IF_ERROR(CheckRange("threads", absl::GetFlag(FLAGS_threads), kMaxLoops));
  if (absl::GetFlag(FLAGS_grace_period).value < absl::ZeroDuration())
    return absl::InvalidArgumentError("--grace_period cannot be negative");
  if (absl::GetFlag(FLAGS_stall_threshold).value <= absl::ZeroDuration())
    return absl::InvalidArgumentError("--stall_threshold must be positive; inf turns it off");

  if (const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY")) {  // Set by `bazel run`.
    WEFT_RETURN_IF_ERROR(ErrnoStatus(ErrorOf(chdir(typed_in)), "chdir", typed_in));
  }

  // Left to itself, malloc raises both for good after one large block, such as a fiber dump.
  if (!kTool.allocates_large_blocks) {
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
  }
  std::signal(SIGPIPE, SIG_IGN);  // Losing whatever reads the log must not end the server.
  return absl::OkStatus();
}

}  // namespace

int ServerMain(int argc, char** argv, absl::FunctionRef<absl::Status(Arguments)> main) {
  const std::vector<char*> arguments = ParseFlags(argc, argv, kTool.usage);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);

  if (const absl::Status status = Prepare(arguments); !status.ok()) {
    absl::FPrintF(stderr, "%s: %s\n", program_invocation_short_name,
                  EscapeForLog(status.message()));
    return 1;
  }
  return RunMain(
      [&] {
        return WithService([] { return DumpFibersOnSignal(SIGQUIT); },
                           [&] { return main(arguments); });
      },
      {.loops = static_cast<size_t>(absl::GetFlag(FLAGS_threads)),
       .loop = {.backend = absl::GetFlag(FLAGS_backend)},
       .stack_size = kTool.stack_size,
       .stall_threshold = absl::GetFlag(FLAGS_stall_threshold).value});
}

net::ServeOptions ServeOptionsFromFlags() {
  return {.grace_period = absl::GetFlag(FLAGS_grace_period).value};
}

absl::StatusOr<net::TcpListener> ListenOn(std::string_view flag, int port) {
  WEFT_RETURN_IF_ERROR(CheckRange(flag, port, 65535));
  const std::string host = absl::GetFlag(FLAGS_host);
  const auto address = SocketAddress::FromHost(host, port);
  if (!address) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--host=", host, " is not an address such as 127.0.0.1, ::1, 0.0.0.0 or localhost"));
  }
  return net::TcpListener::Bind(*address);
}

absl::StatusOr<net::TcpListener> ListenAndAnnounce(std::string_view url_scheme,
                                                   std::string_view more) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenOn("port", absl::GetFlag(FLAGS_port)));
  const Loop& loop = CurrentLoop();
  const size_t threads = Runtime::Current().loop_count();
  const std::string note = loop.fallback_reason().empty() ? "" : "; " + loop.fallback_reason();
  absl::PrintF("listening on %s%s%v (%s, %d thread%s%s)%s\n", url_scheme,
               url_scheme.empty() ? "" : "://", listener.address(), loop.backend_name(), threads,
               threads == 1 ? "" : "s", note, more);
  std::fflush(stdout);
  return listener;
}

}  // namespace weft::tools
