// A gRPC server is a Router with a route for each method. So it is served as any other handler is,
// over TCP, TLS or a Unix socket, and may have plain HTTP routes and middleware too.
//
//   Greeter greeter;
//   weft::grpc::Server server;
//   server.AddService(greeter);
//   server.Add("GET", "/metrics", weft::http::SendMetrics);
//   return weft::http::Serve(listener, server);
//
// Give it to Serve itself, not to a handler that calls it. The server's http::Limits apply, except
// `max_body_size`, and between the requests of a stream `body_timeout`. A call that is shed is
// Unavailable. weft_grpc_calls_total counts calls by method and code.
//
// Threads: set it up from one thread, before serving. Then any.
// Lifetime: its services last while it is served.

#ifndef WEFT_NET_GRPC_SERVER_H_
#define WEFT_NET_GRPC_SERVER_H_

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/metrics.h"
#include "weft/net/grpc/server_call.h"
#include "weft/net/grpc/service.h"
#include "weft/net/http/limits.h"
#include "weft/net/http/router.h"

namespace weft::grpc {

struct ServerOptions {
  // Of each request, also once it is decompressed. Over it: ResourceExhausted.
  size_t max_message_size = size_t{4} << 20;
  // Replies are compressed with gzip, for clients that take it. A call can decide for itself.
  bool compress = false;
};

// Wraps a call, inside its deadline. It calls `next` at most once.
using ServerInterceptor =
    std::function<absl::Status(ServerCall&, absl::FunctionRef<absl::Status()> next)>;

class Server final : public http::Router {
 public:
  explicit Server(const ServerOptions& options = {});
  Server(const Server&) = delete;

  // Adding a second service of one name stops the program. `limits` are for each of its methods.
  Server& AddService(Service& service, const http::RouteLimits& limits = {}) {
    return AddServiceAs(service.service_name(), service, limits);
  }
  // The same under another name, as when its package has been renamed.
  Server& AddServiceAs(std::string_view name, Service& service,
                       const http::RouteLimits& limits = {});
  // Wraps every method, whenever it was added. The first is the outermost.
  Server& Intercept(ServerInterceptor interceptor);

  const std::vector<std::string>& service_names() const { return service_names_; }

 private:
  absl::Status Answer(const Service::Method& method, const metrics::Counter& successes,
                      http::Request& request, http::Response& response) const;
  absl::Status Run(const Service::Method& method, size_t interceptor, ServerCall& call) const;

  const ServerOptions options_;
  std::vector<std::string> service_names_;
  std::vector<ServerInterceptor> interceptors_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_SERVER_H_
