#include "weft/coro/run_main.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "absl/strings/str_format.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/signal_watcher.h"
#include "weft/loop/support/file_limit.h"

namespace weft {

int RunMain(absl::FunctionRef<absl::Status()> main, const RuntimeOptions& options,
            std::source_location site) {
  support::RaiseFileLimit();
  int signal = 0;
  const absl::Status status = Runtime::Run(
      options,
      [main, &signal]() -> absl::Status {
        const CancelHandle stop;
        SignalWatcher watcher;
        auto on_signal = [&stop, &signal](int number) {
          signal = number;
          stop.Cancel();
        };
        const int error = watcher.Start(CurrentLoop(), {SIGINT, SIGTERM}, on_signal,
                                        SignalWatcher::Repeat::kKill);
        WEFT_RETURN_IF_ERROR(ErrnoStatus(error, "watching SIGINT and SIGTERM"));
        const CancelOn block(stop);
        return main();
      },
      site);
  if (status.ok()) return 0;
  if (signal == 0 || !absl::IsCancelled(status)) {
    absl::FPrintF(stderr, "%s: %s\n", program_invocation_short_name,
                  EscapeForLog(status.message().empty() ? status.ToString() : status.message()));
  }
  if (signal == 0) return 1;
  std::cout.flush();
  fcloseall();  // As exit does. Unlike fflush, it does not wait for a thread that reads stdin.
  EndBySignal(signal);
}

}  // namespace weft
