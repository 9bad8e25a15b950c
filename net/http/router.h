// Chooses a handler by method and path. A Router is itself a handler.
//
//   weft::http::Router router;
//   router.Add("GET", "/users/{id}", [](Request& request, Response& response) {
//     return response.Send(NameOf(request.parameter("id")));
//   });
//   return weft::http::Serve(listener, router);
//
// In a pattern, "{name}" stands for one segment that is not empty, and a last "{name...}" for all
// the rest. Segments are percent-decoded before they are compared. Of the patterns that match, the
// one that is more specific at the first difference wins. A GET route also answers HEAD.
//
// A path that matches no route gets 404, one that matches only for other methods 405, and one with
// a broken escape, a NUL, a "." or ".." segment, or a parameter that begins with a slash 400.
//
// Threads: add routes from one thread, before serving. Then any.

#ifndef WEFT_NET_HTTP_ROUTER_H_
#define WEFT_NET_HTTP_ROUTER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

class Router {
 public:
  // A malformed pattern, or a second route for the same requests, stops the program.
  Router& Add(std::string_view method, std::string_view pattern,
              std::function<absl::Status(Request&, Response&)> handler);

  absl::Status operator()(Request& request, Response& response) const;

 private:
  struct Segment {
    enum Kind : uint8_t { kLiteral, kOne, kRest };  // From the most specific.

    Kind kind;
    std::string text;
  };
  struct Route {
    bool Matches(const std::vector<std::string>& path) const;

    std::string method;
    std::vector<Segment> segments;
    std::function<absl::Status(Request&, Response&)> handler;
  };

  std::vector<Route> routes_;  // In order of precedence.
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_ROUTER_H_
