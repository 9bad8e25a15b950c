#include "weft/net/http/internal/exchange/checks.h"

#include "absl/strings/str_cat.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http::internal {

namespace {

bool Frames(std::string_view name) {
  return SameName(name, "Content-Length") || SameName(name, "Transfer-Encoding");
}

}  // namespace

absl::Status CheckField(Header field, std::string_view kind) {
  const bool frames = Frames(field.name);
  if (!frames && IsValid(field)) return absl::OkStatus();
  return InvalidInput(
      absl::StrCat(kind, " \"", EscapeForLog(field.name), "\" ",
                   frames ? "is set by Weft; give the length to Begin, or as body_length"
                          : "has a character that HTTP does not allow"));
}

absl::Status CheckFields(const Headers& fields, std::string_view kind) {
  // One pass over all the text is quicker. Its only control characters should be the line endings.
  const bool plain = CountControls(fields.text()) == 2 * fields.size();
  for (const auto [name, value] : fields) {
    if (!plain || !IsToken(name) || Frames(name))
      WEFT_RETURN_IF_ERROR(CheckField({name, value}, kind));
  }
  return absl::OkStatus();
}

std::string TooLarge(uint64_t limit) { return absl::StrCat("the body is over ", limit, " bytes"); }

}  // namespace weft::http::internal
