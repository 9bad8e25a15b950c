#include "weft/net/http/internal/client/request_body.h"

#include <vector>

#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/queue/require.h"

namespace weft::http::internal {

std::optional<uint64_t> DeclaredLength(const Call& call) {
  const bool framed = HasRequestBody(call) || call.method == "POST" || call.method == "PUT" ||
                      call.method == "PATCH";
  if (!framed || (call.trailers != nullptr && !call.prefer_length_to_trailers)) return std::nullopt;
  return call.body_source ? call.body_length : call.body.size();
}

absl::Status SendRequestBody(const Call& call, Exchange& exchange, bool& in_source) {
  if (!call.body_source) WEFT_RETURN_IF_ERROR(exchange.Write(call.body, true));
  std::vector<char> buffer(call.body_source ? size_t{64} << 10 : 0);
  BodyLength length(call.body_length);
  for (size_t size = buffer.size(); size > 0;) {
    in_source = true;
    WEFT_ASSIGN_OR_RETURN(size, call.body_source(buffer));
    in_source = false;
    WEFT_REQUIRE(size <= buffer.size(), "a body source returns how much of the buffer it filled");
    WEFT_RETURN_IF_ERROR(size > 0 ? length.Add(size) : length.End());
    WEFT_RETURN_IF_ERROR(exchange.Write({buffer.data(), size}, false));
  }
  if (call.trailers == nullptr) return exchange.End({});
  WEFT_RETURN_IF_ERROR(CheckFields(*call.trailers, "trailer"));
  return exchange.End(*call.trailers);
}

}  // namespace weft::http::internal
