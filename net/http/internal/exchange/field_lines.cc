#include "weft/net/http/internal/exchange/field_lines.h"

#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace weft::http::internal {

bool FieldLines::Take(std::string_view line, Headers& into) {
  if (absl::StrContains(line, '\0')) return false;
  if (line.starts_with(' ') || line.starts_with('\t')) {
    irregular = true;
    absl::StrAppend(&field_, " ", absl::StripAsciiWhitespace(line));
  } else {
    if (!field_.empty()) Commit(into);
    field_ = line;
  }
  return true;
}

void FieldLines::Commit(Headers& into) {
  for (char& c : field_) {
    if (!absl::ascii_iscntrl(c) || c == '\t') continue;
    c = ' ';
    irregular = true;
  }
  const std::string_view field = field_;
  const size_t colon = field.find(':');
  const std::string_view name = absl::StripAsciiWhitespace(field.substr(0, colon));
  const bool usable = colon != std::string_view::npos && IsValid({name, ""});
  if (usable) into.Add(name, absl::StripAsciiWhitespace(field.substr(colon + 1)));
  irregular = irregular || !usable || name.size() != colon;
}

}  // namespace weft::http::internal
