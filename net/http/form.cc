#include "weft/net/http/form.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/net/http/multipart.h"

namespace weft::http {
namespace {

constexpr size_t kMaxFields = 1000;

absl::StatusOr<Values> ReadParts(Request& request, size_t max_size) {
  MultipartReader parts(request, {.max_parts = kMaxFields});
  Values values;
  for (size_t size = 0;;) {
    WEFT_ASSIGN_OR_RETURN(const Part* const part, parts.Next());
    if (part == nullptr) return values;
    WEFT_ASSIGN_OR_RETURN(std::string value, parts.body().ReadToEnd(max_size));
    size += value.size();
    if (size > max_size) return Error(413, internal::TooLarge(max_size));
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
  WEFT_ASSIGN_OR_RETURN(const std::string text, request.body().ReadToEnd(max_size));
  if (static_cast<size_t>(std::ranges::count(text, '&')) >= kMaxFields)
    return Error(413, "the form has over 1000 fields");
  return Values::Parse(text);
}

}  // namespace weft::http
