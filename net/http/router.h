// Chooses a handler by method and path. A Router is itself a handler.
//
//   weft::http::Router router;
//   router.Add("GET", "/users/{id}", [](Request& request, Response& response) {
//     return response.Send(NameOf(request.parameter("id")));
//   });
//   weft::http::RouteGroup admin = router.Group("/admin").Use(RequireLogin);
//   admin.Add("PUT", "/image", Upload, {.max_body_size = 1 << 30});
//   return weft::http::Serve(listener, router);
//
// In a pattern, "{name}" stands for one segment that is not empty, and a last "{name...}" for all
// the rest. Segments are percent-decoded before they are compared. Of the patterns that match, the
// one that is more specific at the first difference wins. A GET route also answers HEAD. Adding and
// matching take no longer with more routes.
//
// A path that matches no route gets 404, one that matches only for other methods 405, and one with
// a broken escape, a NUL, a "." or ".." segment, or a parameter that begins with a slash 400. So
// does one that reaches a parameter by spelling another route's path with "%2F" or a doubled slash.
//
// The route of a ReverseProxy may have a parameter that begins with a slash. For a handler of your
// own that reads only the whole path, get the same by leaving out the name, as in "{...}".
//
// A route can raise the server's `max_body_size` or `handler_timeout`, or turn `shed_load` off,
// only if the Router is given to Serve itself, and not called from another handler.
//
// Threads: add routes from one thread, before serving. Then any.

#ifndef WEFT_NET_HTTP_ROUTER_H_
#define WEFT_NET_HTTP_ROUTER_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/internal/server/route_tree.h"
#include "weft/net/http/limits.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

// It may call `next`, or answer by itself. "weft/net/http/middleware.h" lets it change the reply.
using Middleware = std::function<absl::Status(Request&, Response&, Handler next)>;
using RouteHandler = std::function<absl::Status(Request&, Response&)>;

// A handler that passes the whole path on, as ReverseProxy does, and so uses no parameter.
template <typename T>
concept ForwardsPath = T::kForwardsPath;

// Routes that share a prefix, middleware and limits. Its Router must not move while it is used.
class RouteGroup {
 public:
  // As Router's. A pattern may be empty, for the prefix itself.
  RouteGroup& Add(std::string_view method, std::string_view pattern, RouteHandler handler,
                  const RouteLimits& limits = {});
  RouteGroup& Add(std::string_view method, std::string_view pattern, ForwardsPath auto handler,
                  const RouteLimits& limits = {}) {
    return AddRoute(method, pattern, std::move(handler), limits, true);
  }
  RouteGroup& Use(Middleware middleware);
  RouteGroup Group(std::string_view prefix, const RouteLimits& limits = {});

 private:
  friend class Router;

  RouteGroup(Router& router, size_t index) : router_(&router), index_(index) {}

  RouteGroup& AddRoute(std::string_view method, std::string_view pattern, RouteHandler handler,
                       const RouteLimits& limits, bool forwards_path);

  Router* router_;
  size_t index_;
};

class Router {
 public:
  // A `method` of "*" takes those that have no route of their own. A malformed pattern, or a second
  // route for the same requests, stops the program.
  Router& Add(std::string_view method, std::string_view pattern, RouteHandler handler,
              const RouteLimits& limits = {});
  Router& Add(std::string_view method, std::string_view pattern, ForwardsPath auto handler,
              const RouteLimits& limits = {}) {
    RouteGroup(*this, 0).Add(method, pattern, std::move(handler), limits);
    return *this;
  }
  // Wraps every route, whenever it was added, and the 400, 404 and 405 replies. The first is the
  // outermost, and a group's come inside these. A group's also wrap the 405 for its routes.
  Router& Use(Middleware middleware);
  RouteGroup Group(std::string_view prefix, const RouteLimits& limits = {});

  absl::Status operator()(Request& request, Response& response) const;

  // Whether another server could take the request's path for that of a different route, in any
  // Router that the request has come through. Servers differ over "%2F", doubled slashes,
  // backslashes, semicolons, letter case and a last slash.
  static bool IsAmbiguous(const Request& request);

 private:
  friend class RouteGroup;

  struct GroupState {
    std::vector<size_t> line;  // The groups that it is in, from the outermost, and then itself.
    std::string prefix;
    RouteLimits limits;
    std::vector<Middleware> middleware;
  };
  struct Route {
    std::string pattern;
    std::vector<internal::Segment> segments;
    size_t group;
    RouteLimits limits;
    RouteHandler handler;
    bool forwards_path;
  };

  // A route, or else why the request is refused, and whose middleware wraps that.
  struct Choice {
    const Route* route = nullptr;
    size_t group = 0;
    int status = 0;
    std::string_view detail;
  };

  Choice Choose(Request& request, Response& response) const;
  const Route* Find(const internal::RouteTree& tree, std::string_view method,
                    std::span<const std::string_view> segments) const;
  // The same for a path that is still encoded.
  const Route* Find(const internal::RouteTree& tree, std::string_view method,
                    std::string_view path) const;
  bool HidesAnotherRoute(const Route& route, const Request& request) const;
  bool IsAmbiguous(const Route& route, std::string_view method, const std::string& reading) const;
  absl::Status Run(size_t group, const RouteLimits& limits, size_t kind, Request& request,
                   Response& response, Handler last) const;
  absl::Status Wrap(std::span<const size_t> line, size_t index, Request& request,
                    Response& response, Handler last) const;

  std::vector<GroupState> groups_ = {{.line = {0}}};
  std::vector<Route> routes_;
  internal::RouteTree tree_;
  internal::RouteTree lower_case_tree_;  // For IsAmbiguous.
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_ROUTER_H_
