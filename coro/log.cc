#include "weft/coro/log.h"

#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <mutex>

#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/probes.h"
#include "weft/coro/status.h"
#include "weft/loop/support/block_signals.h"

namespace weft {

void LogWarning(std::string_view text, std::source_location site) {
  constexpr size_t kMaxText = 3500;   // A pipe that polls as writable has room for 4,096 bytes.
  static constinit std::mutex mutex;  // Or two threads could count on the same room in the pipe.
  static constinit uint64_t dropped = 0;
  WEFT_TRACE("warning: ", text);
  const std::lock_guard lock(mutex);
  if (pollfd out{.fd = STDERR_FILENO, .events = POLLOUT}; poll(&out, 1, 0) == 0) {
    ++dropped;
    return;
  }
  const support::BlockSigpipe blocked;
  const absl::Status logged = CatchExceptions([&] {
    ABSL_LOG(WARNING).AtLocation(site.file_name(), static_cast<int>(site.line()))
        << EscapeForLog(text).substr(0, kMaxText)
        << (dropped > 0 ? absl::StrCat(" (", dropped, " earlier warnings were dropped)") : "");
    return absl::OkStatus();
  });
  dropped = logged.ok() ? 0 : dropped + 1;
  blocked.Swallow();
}

}  // namespace weft
