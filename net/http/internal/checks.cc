#include "weft/net/http/internal/checks.h"

#include "absl/strings/str_cat.h"
#include "weft/net/http/internal/characters.h"

namespace weft::http::internal {

absl::Status CheckField(Header field, std::string_view kind) {
  const bool frames =
      SameName(field.name, "Content-Length") || SameName(field.name, "Transfer-Encoding");
  if (!frames && IsValid(field)) return absl::OkStatus();
  return InvalidInput(
      absl::StrCat(kind, " \"", EscapeForLog(field.name), "\" ",
                   frames ? "is set by Weft; give the length to Begin, or as body_length"
                          : "has a character that HTTP does not allow"));
}

absl::Status CheckFields(const Headers& fields, std::string_view kind) {
  for (const Header field : fields) WEFT_RETURN_IF_ERROR(CheckField(field, kind));
  return absl::OkStatus();
}

std::string TooLarge(uint64_t limit) { return absl::StrCat("the body is over ", limit, " bytes"); }

}  // namespace weft::http::internal
