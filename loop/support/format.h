// absl::StrFormat, but it throws when there is no memory. StrFormat allocates in a destructor, and
// so aborts.

#ifndef WEFT_LOOP_SUPPORT_FORMAT_H_
#define WEFT_LOOP_SUPPORT_FORMAT_H_

#include <string>

#include "absl/strings/str_format.h"

namespace weft::support {

template <typename... Args>
std::string Format(const absl::FormatSpec<Args...>& format, const Args&... args) {
  char none = 0;
  std::string text(absl::SNPrintF(&none, 1, format, args...), '\0');
  absl::SNPrintF(text.data(), text.size() + 1, format, args...);
  return text;
}

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_FORMAT_H_
