#include "weft/coro/run_main.h"

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/signal_watcher.h"

namespace weft {

int RunMain(absl::FunctionRef<absl::Status()> main, const RuntimeOptions& options,
            std::source_location site) {
  const absl::Status status = Runtime::Run(
      options,
      [main]() -> absl::Status {
        const CancelHandle stop;
        SignalWatcher watcher;
        const int error = watcher.Start(
            CurrentLoop(), {SIGINT, SIGTERM}, [&stop](int) { stop.Cancel(); },
            SignalWatcher::Repeat::kKill);
        WEFT_RETURN_IF_ERROR(ErrnoStatus(error, "watching SIGINT and SIGTERM"));
        const CancelOn block(stop);
        const absl::Status result = main();
        return stop.cancelled() && absl::IsCancelled(result) ? absl::OkStatus() : result;
      },
      site);
  if (status.ok()) return 0;
  absl::FPrintF(stderr, "%s: %s\n", program_invocation_short_name,
                EscapeForLog(status.message().empty() ? status.ToString() : status.message()));
  return 1;
}

}  // namespace weft
