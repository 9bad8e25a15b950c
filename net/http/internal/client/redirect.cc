#include "weft/net/http/internal/client/redirect.h"

#include <optional>
#include <string_view>

#include "absl/strings/match.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http::internal {
namespace {

// As browsers do, whatever the RFC first said of 301 and 302.
bool BecomesGet(const Call& call, int status) {
  return status == 303 ? call.method != "HEAD" : status < 303 && call.method == "POST";
}

// The headers that another origin may see. Any header could be a credential, such as X-Api-Key.
bool IsHarmless(std::string_view name) {
  return absl::StartsWithIgnoreCase(name, "Accept") || SameName(name, "Content-Type") ||
         SameName(name, "Content-Encoding") || SameName(name, "Range") ||
         SameName(name, "User-Agent") || absl::StartsWithIgnoreCase(name, "Sec-WebSocket-");
}

}  // namespace

bool Redirects(const Call& call, const Message& reply) {
  const int status = reply.status;
  return ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
         reply.headers.Get("Location") && (!call.body_source || BecomesGet(call, status));
}

Call Redirected(Call call, int status, const Url& from, const Url& to) {
  if (BecomesGet(call, status)) {
    call.method = "GET";
    call.body = {};
    call.body_source = nullptr;
    call.body_length = std::nullopt;
    call.trailers = nullptr;
    call.headers.RemoveIf([](Header field) {
      return absl::StartsWithIgnoreCase(field.name, "Content-") || SameName(field.name, "Expect");
    });
  }
  if (from.Origin() != to.Origin())
    call.headers.RemoveIf([](Header field) { return !IsHarmless(field.name); });
  return call;
}

}  // namespace weft::http::internal
