// For formats that allow only UTF-8, such as JSON.

#ifndef WEFT_LOOP_SUPPORT_UTF8_H_
#define WEFT_LOOP_SUPPORT_UTF8_H_

#include <string>
#include <string_view>

namespace weft::support {

// `text`, with U+FFFD for each byte that is not part of a valid character.
std::string MendUtf8(std::string_view text);

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_UTF8_H_
