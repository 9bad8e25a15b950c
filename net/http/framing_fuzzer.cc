// The same bytes must frame the same messages however they arrive, or two parties could disagree on
// where a request ends. They are tried as requests to the server, and as replies to the client.

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "weft/net/http/internal/http1/reply_parser.h"
#include "weft/net/http/server.h"
#include "weft/tools/fuzz/fuzz.h"
#include "weft/tools/fuzz/scripted_stream.h"

namespace weft::http {
namespace {

using Messages = std::vector<std::string>;

constexpr Limits kLimits{.max_body_size = 1000};

std::string Text(const Headers& headers) {
  std::string text;
  for (size_t i = 0; i < headers.size(); ++i) {
    WEFT_FUZZ_CHECK(IsValid(headers[i]));  // So a proxy can pass it on.
    absl::StrAppend(&text, headers[i].name, ": ", headers[i].value, "\n");
  }
  return text;
}

Messages Requests(std::string_view bytes, size_t piece) {
  Messages seen;
  auto handler = [&](Request& request, Response& response) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
    WEFT_FUZZ_CHECK(body.size() <= kLimits.max_body_size);
    WEFT_FUZZ_CHECK(request.content_length().value_or(body.size()) == body.size());
    WEFT_FUZZ_CHECK(request.target().find_first_of(std::string_view("\0\r\n ", 4)) == bytes.npos);
    seen.push_back(
        absl::StrCat(request.method(), " ", request.target(), "\n", Text(request.headers()), body));
    return response.Send("ok");
  };
  fuzz::ScriptedStream stream(bytes, piece);
  WEFT_FUZZ_CHECK(ServeConnection(stream, handler, {kLimits}).ok());
  WEFT_FUZZ_CHECK(stream.written().empty() ? seen.empty()
                                           : stream.written().starts_with("HTTP/1.1 "));
  return seen;
}

Messages Replies(std::string_view bytes, size_t piece) {
  Messages seen;
  internal::ReplyParser parser(kLimits.max_header_size);
  std::string body;
  for (size_t arrived = 0; !parser.message.refusal;) {
    std::string room(64, '\0');
    const auto [consumed, produced] = parser.Parse(bytes.substr(0, arrived), room);
    bytes.remove_prefix(consumed);
    arrived -= consumed;
    body.append(room, 0, produced);
    if (!parser.message.refusal && !parser.message.done && consumed == 0) {
      if (arrived == bytes.size() && !parser.message.head_done) break;
      if (arrived == bytes.size()) parser.EndOfStream();
      arrived = std::min(arrived + piece, bytes.size());
    }
    if (parser.message.refusal || !parser.message.done) continue;
    seen.push_back(
        absl::StrCat(parser.message.status, Text(parser.message.headers), std::exchange(body, "")));
    parser.Reset();
  }
  return seen;
}

}  // namespace
}  // namespace weft::http

WEFT_FUZZ(input) {
  const std::string_view bytes = input.Rest();
  weft::fuzz::InFiber([bytes] {
    for (const auto frame : {weft::http::Requests, weft::http::Replies}) {
      const weft::http::Messages whole = frame(bytes, size_t{1} << 30);
      for (const size_t piece : {1, 13}) WEFT_FUZZ_CHECK(frame(bytes, piece) == whole);
    }
  });
}
