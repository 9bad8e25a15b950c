#include "weft/net/http/headers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace weft::http {

Header Headers::operator[](size_t index) const {
  const Entry& entry = entries_[index];
  const char* const name = text_.data() + entry.offset;
  return {{name, entry.name_size}, {name + entry.name_size, entry.value_size}};
}

std::optional<std::string_view> Headers::Get(std::string_view name) const {
  for (size_t i = 0; i < size(); ++i) {
    const Header header = (*this)[i];
    if (absl::EqualsIgnoreCase(header.name, name)) return header.value;
  }
  return std::nullopt;
}

size_t Headers::Count(std::string_view name) const {
  size_t count = 0;
  for (size_t i = 0; i < size(); ++i)
    count += absl::EqualsIgnoreCase((*this)[i].name, name) ? 1 : 0;
  return count;
}

bool Headers::HasToken(std::string_view name, std::string_view token) const {
  for (size_t i = 0; i < size(); ++i) {
    if (!absl::EqualsIgnoreCase((*this)[i].name, name)) continue;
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
  auto in_token = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("!#$%&'*+-.^_`|~", c);
  };
  auto in_value = [](char c) { return c == '\t' || !absl::ascii_iscntrl(c); };
  return !header.name.empty() && std::ranges::all_of(header.name, in_token) &&
         std::ranges::all_of(header.value, in_value);
}

}  // namespace weft::http
