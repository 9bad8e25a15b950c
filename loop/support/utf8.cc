#include "weft/loop/support/utf8.h"

#include <algorithm>
#include <cstddef>

namespace weft::support {
namespace {

// Of the character that `text` begins with, or 0 if it is invalid. RFC 3629, section 4.
size_t CharacterSize(std::string_view text) {
  auto byte = [text](size_t i) {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  const size_t size = lead < 0xC2 || lead > 0xF4 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  const int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  for (size_t i = 2; i < size; ++i) {
    if (byte(i) >> 6 != 2) return 0;
  }
  return size;
}

}  // namespace

std::string MendUtf8(std::string_view text) {
  std::string mended;
  while (!text.empty()) {
    const size_t size = CharacterSize(text);
    mended += size > 0 ? text.substr(0, size) : "\xEF\xBF\xBD";
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return mended;
}

}  // namespace weft::support
