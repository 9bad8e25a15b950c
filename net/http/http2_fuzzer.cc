// Whatever frames a client sends, a handler sees only requests that a proxy could pass on, and the
// connection ends.

#include <string>
#include <string_view>

#include "weft/net/http/server.h"
#include "weft/tools/fuzz/fuzz.h"
#include "weft/tools/fuzz/scripted_stream.h"

namespace weft::http {
namespace {

// A stream that the client has left open would wait for its timeout.
constexpr Limits kBrief{.max_header_size = 300,
                        .max_body_size = 1000,
                        .body_timeout = absl::Milliseconds(1),
                        .write_timeout = absl::Milliseconds(1),
                        .max_streams = 4};

absl::Status Check(Request& request, Response& response) {
  for (const Header field : request.headers()) WEFT_FUZZ_CHECK(IsValid(field));
  WEFT_FUZZ_CHECK(IsValid({request.method(), ""}) && request.headers().Count("Host") == 1);
  WEFT_FUZZ_CHECK(request.target().find_first_of(std::string_view("\0\r\n ", 4)) ==
                  std::string_view::npos);
  WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
  WEFT_FUZZ_CHECK(body.size() <= kBrief.max_body_size);
  WEFT_FUZZ_CHECK(request.content_length().value_or(body.size()) == body.size());
  for (const Header field : request.trailers()) response.AddTrailer("echo", field.value);
  return response.Send(body);
}

}  // namespace
}  // namespace weft::http

// Frames are given with one byte for the length and one for the stream, so that more of them parse.
WEFT_FUZZ(input) {
  const size_t piece = 1 + input.Below(256);
  std::string bytes = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + std::string{0, 0, 0, 4, 0, 0, 0, 0, 0};
  while (!input.empty()) {
    const auto type = static_cast<char>(input.Below(11));
    const auto flags = static_cast<char>(input.Below(256));
    const auto stream = static_cast<char>(input.Below(16));
    const std::string_view payload = input.Take(input.Below(256));
    (bytes += {0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream}) += payload;
  }
  weft::fuzz::InFiber([&] {
    weft::fuzz::ScriptedStream stream(bytes, piece);
    WEFT_FUZZ_CHECK(
        weft::http::ServeConnection(stream, weft::http::Check, {weft::http::kBrief}).ok());
  });
}
