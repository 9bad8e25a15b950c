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
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t size =
        static_cast<unsigned char>(text[at]) < 0x80 ? 1 : CharacterSize(text.substr(at));
    at += std::max<size_t>(size, 1);
    if (size > 0) continue;
    mended.append(text, copied, at - 1 - copied).append("\xEF\xBF\xBD");
    copied = at;
  }
  mended.append(text, copied);
  return mended;
}

}  // namespace weft::support
