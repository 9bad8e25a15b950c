// Server-sent events, as a browser's EventSource reads them.
//
//   return StreamEvents(response, [&](weft::http::EventStream& events) -> absl::Status {
//     weft::Subscription prices(topic);
//     for (;;) {
//       WEFT_ASSIGN_OR_RETURN(auto price, prices.Receive());
//       WEFT_RETURN_IF_ERROR(events.Send({.data = *price, .type = "price"}));
//     }
//   });
//
// A client that reconnects sends the last id that it saw, in the Last-Event-ID header.
//
// Threads: any number of fibers may send, on any loops.

#ifndef WEFT_NET_HTTP_EVENTS_H_
#define WEFT_NET_HTTP_EVENTS_H_

#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/semaphore.h"
#include "weft/net/http/response.h"

namespace weft::http {

struct ServerEvent {
  std::string_view data;  // Any UTF-8 text. Each kind of line ending arrives as "\n".
  std::string_view type;  // This and the id have no control characters.
  std::string_view id;
  std::optional<absl::Duration> retry;  // How long the client is to wait before it reconnects.
};

class EventStream {
 public:
  // As Response::Write.
  absl::Status Send(const ServerEvent& event);

 private:
  friend absl::Status StreamEvents(Response&, absl::FunctionRef<absl::Status(EventStream&)>,
                                   absl::Duration);

  explicit EventStream(Response& response) : response_(response) {}
  absl::Status Write(std::string_view text);

  Response& response_;
  Semaphore turn_{1};
};

// Begins the response and calls `body`. Meanwhile it sends a comment every `keep_alive`, so that
// proxies keep the connection. A drain cancels `body`, and then ends the stream cleanly.
absl::Status StreamEvents(Response& response, absl::FunctionRef<absl::Status(EventStream&)> body,
                          absl::Duration keep_alive = absl::Seconds(15));

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_EVENTS_H_
