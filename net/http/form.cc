#include "weft/net/http/form.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/error.h"
#include "weft/net/http/multipart.h"

namespace weft::http {
namespace {

constexpr size_t kMaxFields = 1000;

absl::StatusOr<std::string> ReadUpTo(Stream& stream, size_t room, size_t max_size) {
  absl::StatusOr<std::string> text = stream.ReadToEnd(room);
  if (absl::IsResourceExhausted(text.status()))
    return Error(413, absl::StrCat("the form is over ", max_size, " bytes"));
  return text;
}

absl::StatusOr<Values> ReadParts(Request& request, size_t max_size) {
  MultipartReader parts(request, {.max_parts = kMaxFields});
  Values values;
  for (size_t room = max_size;;) {
    WEFT_ASSIGN_OR_RETURN(const Part* const part, parts.Next());
    if (part == nullptr) return values;
    WEFT_ASSIGN_OR_RETURN(std::string value, ReadUpTo(parts.body(), room, max_size));
    room -= value.size();
    values.Add(part->name, std::move(value));
  }
}

}  // namespace

absl::StatusOr<Values> ReadForm(Request& request, size_t max_size) {
  if (request.content_length() == 0U) return Values();
  const std::string_view type = request.headers().Get("Content-Type").value_or("");
  if (absl::StartsWithIgnoreCase(type, "multipart/form-data")) return ReadParts(request, max_size);
  if (!absl::StartsWithIgnoreCase(type, "application/x-www-form-urlencoded")) {
    return Error(415, "a form is application/x-www-form-urlencoded or multipart/form-data");
  }
  WEFT_ASSIGN_OR_RETURN(const std::string text, ReadUpTo(request.body(), max_size, max_size));
  if (static_cast<size_t>(std::ranges::count(text, '&')) >= kMaxFields)
    return Error(413, "the form has over 1000 fields");
  return Values::Parse(text);
}

}  // namespace weft::http
