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
// a broken escape, a NUL, a "." or ".." segment, or a parameter that begins with a slash 400.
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
#include <vector>

#include "absl/status/status.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/internal/route_tree.h"
#include "weft/net/http/limits.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

// It may call `next`, or answer by itself. "weft/net/http/middleware.h" lets it change the reply.
using Middleware = std::function<absl::Status(Request&, Response&, Handler next)>;
using RouteHandler = std::function<absl::Status(Request&, Response&)>;

// Routes that share a prefix, middleware and limits. Its Router must not move while it is used.
class RouteGroup {
 public:
  // As Router's. A pattern may be empty, for the prefix itself.
  RouteGroup& Add(std::string_view method, std::string_view pattern, RouteHandler handler,
                  const RouteLimits& limits = {});
  RouteGroup& Use(Middleware middleware);
  RouteGroup Group(std::string_view prefix, const RouteLimits& limits = {});

 private:
  friend class Router;

  RouteGroup(Router& router, size_t index) : router_(&router), index_(index) {}

  Router* router_;
  size_t index_;
};

class Router {
 public:
  // A `method` of "*" takes those that have no route of their own. A malformed pattern, or a second
  // route for the same requests, stops the program.
  Router& Add(std::string_view method, std::string_view pattern, RouteHandler handler,
              const RouteLimits& limits = {});
  // Wraps every route, whenever it was added, and the 400, 404 and 405 replies. The first is the
  // outermost, and a group's come inside these. A group's also wrap the 405 for its routes.
  Router& Use(Middleware middleware);
  RouteGroup Group(std::string_view prefix, const RouteLimits& limits = {});

  absl::Status operator()(Request& request, Response& response) const;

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
  };

  // A route, or else why the request is refused, and whose middleware wraps that.
  struct Choice {
    const Route* route = nullptr;
    size_t group = 0;
    int status = 0;
    std::string_view detail;
  };

  Choice Choose(Request& request, Response& response) const;
  absl::Status Run(size_t group, const RouteLimits& limits, Request& request, Response& response,
                   Handler last) const;
  absl::Status Wrap(std::span<const size_t> line, size_t index, Request& request,
                    Response& response, Handler last) const;

  std::vector<GroupState> groups_ = {{.line = {0}}};
  std::vector<Route> routes_;
  internal::RouteTree tree_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_ROUTER_H_
