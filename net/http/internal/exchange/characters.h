// The tests on text that every request goes through many times.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHARACTERS_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHARACTERS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace weft::http::internal {

// Most names differ in length, and then no call is needed.
inline bool SameName(std::string_view a, std::string_view b) {
  return a.size() == b.size() && absl::EqualsIgnoreCase(a, b);
}

// Without the white space around it, which few values have.
inline std::string_view Trimmed(std::string_view value) {
  return value.empty() || (value.front() > ' ' && value.back() > ' ')
             ? value
             : absl::StripAsciiWhitespace(value);
}

// ASCII letters and digits, and some others.
class Characters {
 public:
  explicit constexpr Characters(std::string_view others) {
    for (char c = 'a'; c <= 'z'; ++c) has_[c] = has_[c - 'a' + 'A'] = true;
    for (char c = '0'; c <= '9'; ++c) has_[c] = true;
    for (const unsigned char c : others) has_[c] = true;
  }

  constexpr Characters WithoutUpperCase() const {
    Characters fewer = *this;
    for (char c = 'A'; c <= 'Z'; ++c) fewer.has_[c] = false;
    return fewer;
  }

  bool HasAll(std::string_view text) const {
    bool all = true;
    for (const unsigned char c : text) all &= has_[c];
    return all;
  }

 private:
  std::array<bool, 256> has_{};
};

inline constexpr Characters kTokenCharacters("!#$%&'*+-.^_`|~");

inline bool IsToken(std::string_view text) {
  return !text.empty() && kTokenCharacters.HasAll(text);
}

// Whether it can be a host, with or without a port.
inline bool IsAuthority(std::string_view text) {
  static constexpr Characters kInHost("-._~%!$&'()*+,;=:[]");
  return kInHost.HasAll(text);
}

// Other than tabs. It has no branch for each byte, so that it is vectorised.
inline size_t CountControls(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); text.remove_prefix(std::min<size_t>(text.size(), 224))) {
    unsigned char some = 0;
    for (const unsigned char c : text.substr(0, 224))
      some += ((c < ' ') & (c != '\t')) | (c == 0x7f);
    count += some;
  }
  return count;
}

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHARACTERS_H_
