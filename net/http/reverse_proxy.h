// A handler that passes requests on to another server, and its replies back.
//
//   WEFT_ASSIGN_OR_RETURN(auto api, weft::http::ReverseProxy::Create("http://127.0.0.1:9000"));
//   router.Add("*", "/api/{rest...}", api);
//
// Bodies stream both ways at once. Trailers, 103 replies, "Expect: 100-continue" and upgrades such
// as WebSocket pass through, and hop-by-hop headers do not. It sets X-Forwarded-For, -Host and
// -Proto. If the client leaves, the upstream's connection is dropped. If the upstream fails, the
// client gets 502 or 504, or a reset once the reply has begun.
// A drain lets streams and upgraded connections go on for its grace period, and then resets them.
//
// A path gets 400 if the upstream could take it for that of a different route, and so skip that
// route's middleware: see Router::IsAmbiguous. A Location, Content-Location or Refresh that points
// into the upstream is turned into the path that leads there through the proxy.
//
// HTTP/1.1 cannot carry both a length and trailers. So when an HTTP/2 message with a length goes on
// by HTTP/1.1, its trailers are sure to pass only if a Trailer header announced them or, for a
// reply, the client sent "TE: trailers".
//
// Threads: any number of fibers, on any loops. Copies share their connections.

#ifndef WEFT_NET_HTTP_REVERSE_PROXY_H_
#define WEFT_NET_HTTP_REVERSE_PROXY_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/http/client.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

struct ReverseProxyOptions {
  // Redirects and compression are passed on, whatever it says.
  ClientOptions client;
  // Taken off a path that begins with these whole segments, however they are percent-encoded.
  std::string strip_prefix;
  // Sends the client's Host header instead of the upstream's.
  bool keep_host = false;
  // For a server behind another proxy: keeps the forwarding headers that came, and adds to
  // X-Forwarded-For. Otherwise they are dropped, since a client can forge them.
  bool trust_forwarded = false;
  // May change where a request goes, and its headers. An error is the handler's.
  std::function<absl::Status(const Request&, std::string& url, Headers& headers)> rewrite;
};

class ReverseProxy {
 public:
  static constexpr bool kForwardsPath = true;  // For Router.

  // A path in `upstream` is put before each request's.
  static absl::StatusOr<ReverseProxy> Create(std::string_view upstream,
                                             ReverseProxyOptions options = {});

  absl::Status operator()(Request& request, Response& response) const;

 private:
  struct State;

  explicit ReverseProxy(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_REVERSE_PROXY_H_
