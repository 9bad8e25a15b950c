// The tests on text that every request goes through many times.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHARACTERS_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHARACTERS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace weft::http::internal {

// Most names differ in length, and most that match are in the same case, so few need a call.
inline bool SameName(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a == b || absl::EqualsIgnoreCase(a, b));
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
    for (char c = 'a'; c <= 'z'; ++c) has_[c] = true;
    for (char c = 'A'; c <= 'Z'; ++c) has_[c] = true;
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

// Sixteen bytes, which the compiler tests together.
using Lanes = unsigned char __attribute__((vector_size(16)));

// `text` must have at least sixteen bytes from `offset` on.
inline Lanes LoadLanes(std::string_view text, size_t offset) {
  Lanes lanes;
  std::memcpy(&lanes, text.data() + offset, sizeof lanes);
  return lanes;
}

// Whether `name` has from 4 to 32 bytes, and each is a hyphen or a letter. `case_bit` is 0x20 to
// allow upper case, and otherwise 0. Most fields' names are like that, and this tests them without
// a loop, by loading pieces that overlap.
inline bool IsUsualName(std::string_view name, unsigned char case_bit) {
  using Halves = uint64_t __attribute__((vector_size(16)));
  auto is_plain = [case_bit](Lanes lanes) {
    const auto fits = reinterpret_cast<Halves>(((lanes | case_bit) - 'a' < 26) | (lanes == '-'));
    return (fits[0] & fits[1]) == UINT64_MAX;
  };
  auto load = [name]<typename Word>(Word word, size_t offset) -> uint64_t {
    std::memcpy(&word, name.data() + offset, sizeof word);
    return word;
  };
  const size_t size = name.size();
  if (size < 4 || size > 32) return false;
  if (size >= 16) return is_plain(LoadLanes(name, 0)) && is_plain(LoadLanes(name, size - 16));
  if (size >= 8)
    return is_plain(
        reinterpret_cast<Lanes>(Halves{load(uint64_t{}, 0), load(uint64_t{}, size - 8)}));
  const uint64_t both = load(uint32_t{}, 0) << 32 | load(uint32_t{}, size - 4);
  return is_plain(reinterpret_cast<Lanes>(Halves{both, both}));
}

inline bool IsToken(std::string_view text) {
  return IsUsualName(text, 0x20) || (!text.empty() && kTokenCharacters.HasAll(text));
}

inline bool IsLowerCaseToken(std::string_view text) {
  static constexpr Characters kLowerCase = kTokenCharacters.WithoutUpperCase();
  return IsUsualName(text, 0) || (!text.empty() && kLowerCase.HasAll(text));
}

// Whether it can be a host, with or without a port.
inline bool IsAuthority(std::string_view text) {
  static constexpr Characters kInHost("-._~%!$&'()*+,;=:[]");
  return kInHost.HasAll(text);
}

// Counts the control characters other than tabs.
inline size_t CountControls(std::string_view text) {
  constexpr size_t kWidth = sizeof(Lanes);
  auto are_controls = [](auto bytes) {
    return ((bytes < ' ') & (bytes != '\t')) | (bytes == 0x7f);
  };
  if (text.size() < kWidth)
    return std::ranges::count_if(text, [&](unsigned char c) { return are_controls(c) != 0; });

  // The first load counts only the odd bytes, so that the rest are whole loads.
  constexpr Lanes kPositions = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto odd = static_cast<unsigned char>(text.size() % kWidth);
  Lanes counts = reinterpret_cast<Lanes>(are_controls(LoadLanes(text, 0)) & (kPositions < odd)) & 1;
  size_t total = 0;
  for (size_t offset = odd; offset < text.size(); counts = Lanes{}) {
    const size_t end = std::min(text.size(), offset + 254 * kWidth);  // So that no count overflows.
    for (; offset < end; offset += kWidth)
      counts -= reinterpret_cast<Lanes>(are_controls(LoadLanes(text, offset)));
    for (size_t lane = 0; lane < kWidth; ++lane) total += counts[lane];
  }
  return total;
}

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHARACTERS_H_
