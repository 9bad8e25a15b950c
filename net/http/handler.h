// What answers requests: a reference to any function, or to a Router.
//
// Lifetime: as absl::FunctionRef, it does not own what it refers to.

#ifndef WEFT_NET_HTTP_HANDLER_H_
#define WEFT_NET_HTTP_HANDLER_H_

#include <concepts>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

class Router;

class Handler : public absl::FunctionRef<absl::Status(Request&, Response&)> {
 public:
  template <typename F>
    requires(!std::same_as<std::remove_cvref_t<F>, Handler> &&
             std::is_invocable_r_v<absl::Status, F&, Request&, Response&>)
  // NOLINTNEXTLINE(google-explicit-constructor, bugprone-forwarding-reference-overload)
  Handler(F&& function)
      : FunctionRef(function), is_router_(std::is_base_of_v<Router, std::remove_cvref_t<F>>) {}

  // A Router applies the limits itself, once it knows the route.
  bool is_router() const { return is_router_; }

 private:
  bool is_router_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_HANDLER_H_
