#include "weft/net/http/json.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/loop/support/utf8.h"
#include "weft/net/http/text.h"

namespace weft::http {

std::string QuoteJson(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : support::MendUtf8(text)) {
    if (absl::ascii_iscntrl(c) || c == '<') {  // So that it is safe inside a page's script too.
      absl::StrAppend(&quoted, "\\u", absl::Hex(c, absl::kZeroPad4));
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

absl::StatusOr<std::string> ReadJson(Request& request) {
  std::string_view type = request.headers().Get("Content-Type").value_or("");
  type = absl::StripAsciiWhitespace(type.substr(0, type.find(';')));
  if (!absl::EqualsIgnoreCase(type, "application/json") && !absl::EndsWithIgnoreCase(type, "+json"))
    return Error(415, "the Content-Type must be application/json");
  return request.ReadAll();
}

absl::Status SendJson(Response& response, std::string_view json, int status) {
  response.SetStatus(status);
  response.headers().Set("Content-Type", "application/json");
  return response.Send(json);
}

absl::Status RenderJsonError(const Request&, Response& response, const Failure& failure) {
  response.headers().Set("Content-Type", "application/problem+json");
  return response.Send(absl::StrCat(
      R"({"status":)", failure.status, R"(,"title":)", QuoteJson(ReasonPhrase(failure.status)),
      failure.detail.empty() ? "" : R"(,"detail":)" + QuoteJson(failure.detail), "}"));
}

}  // namespace weft::http
