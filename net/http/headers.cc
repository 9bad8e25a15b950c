#include "weft/net/http/headers.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "weft/net/http/internal/characters.h"

namespace weft::http {

using internal::SameName;

Header Headers::operator[](size_t index) const {
  const Entry& entry = entries_[index];
  const char* const name = text_.data() + entry.offset;
  return {{name, entry.name_size}, {name + entry.name_size, entry.value_size}};
}

std::optional<std::string_view> Headers::Get(std::string_view name) const {
  for (size_t i = 0; i < size(); ++i) {
    const Header header = (*this)[i];
    if (SameName(header.name, name)) return header.value;
  }
  return std::nullopt;
}

size_t Headers::Count(std::string_view name) const {
  size_t count = 0;
  for (size_t i = 0; i < size(); ++i) count += SameName((*this)[i].name, name) ? 1 : 0;
  return count;
}

bool Headers::HasToken(std::string_view name, std::string_view token) const {
  for (size_t i = 0; i < size(); ++i) {
    if (!SameName((*this)[i].name, name)) continue;
    for (const std::string_view item : absl::StrSplit((*this)[i].value, ',')) {
      if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(item), token)) return true;
    }
  }
  return false;
}

void Headers::Add(std::string_view name, std::string_view value) {
  entries_.push_back({static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(name.size()),
                      static_cast<uint32_t>(value.size())});
  text_.append(name).append(value);
}

void Headers::Clear() {
  text_.clear();
  entries_.clear();
}

bool IsValid(Header header) {
  static constexpr internal::Characters kToken("!#$%&'*+-.^_`|~");
  // Without a branch for each byte, so that it is vectorised.
  unsigned char controls = 0;
  for (const unsigned char c : header.value) controls |= ((c < ' ') & (c != '\t')) | (c == 0x7f);
  return controls == 0 && !header.name.empty() && kToken.HasAll(header.name);
}

}  // namespace weft::http
