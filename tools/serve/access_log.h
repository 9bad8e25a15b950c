// A log of requests, in the Common Log Format, that can never hold up serving: when whatever it
// writes to falls behind or is full, whole lines are dropped, and it says how many.
//
// Threads: Record from any fiber. Run and Reopen on one loop.

#ifndef WEFT_TOOLS_SERVE_ACCESS_LOG_H_
#define WEFT_TOOLS_SERVE_ACCESS_LOG_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "weft/coro/channel.h"
#include "weft/coro/metrics.h"
#include "weft/loop/instant.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::tools {

class AccessLog {
 public:
  // Appends to a file, or for "-", writes to standard output.
  absl::Status Open(const std::string& path);

  // Opens the path again, as after a rotation. If that fails, the old file stays in use.
  absl::Status Reopen();

  void Record(const http::Request& request, const http::Response& response);
  uint64_t dropped() const { return static_cast<uint64_t>(dropped_.value()); }

  // Writes lines until cancelled, and then for up to a second more.
  absl::Status Run();

 private:
  void WriteUntilClosed();
  void Write(const std::string& lines);

  std::string path_;                     // Empty if there is no log.
  std::shared_ptr<const UniqueFd> out_;  // A write that hangs is abandoned, and keeps it.
  Channel<std::string> lines_{8192};
  const metrics::Counter dropped_{"serve_log_dropped_total", "Access log lines dropped."};
  uint64_t reported_ = 0;  // Those of `dropped_` that the log itself tells of.
  bool torn_ = false;      // It ends in part of a line, which could not be taken back.
  Instant next_warning_ = Instant::Past();
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_ACCESS_LOG_H_
