// HTTP's fixed spellings.
//
// Threads: any.

#ifndef WEFT_NET_HTTP_TEXT_H_
#define WEFT_NET_HTTP_TEXT_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace weft::http {

// "Not Found" for 404. Empty for a code that it does not know.
std::string_view ReasonPhrase(int status);

// "Sun, 06 Nov 1994 08:49:37 GMT", in any locale.
std::string FormatDate(absl::Time time);
// That form, and the two obsolete ones that RFC 9110 says to accept.
std::optional<absl::Time> ParseDate(std::string_view text);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_TEXT_H_
