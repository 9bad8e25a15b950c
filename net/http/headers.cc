#include "weft/net/http/headers.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "weft/net/http/internal/characters.h"

namespace weft::http {

using internal::SameName;

std::optional<std::string_view> Headers::Get(std::string_view name) const {
  for (const Header field : *this) {
    if (SameName(field.name, name)) return field.value;
  }
  return std::nullopt;
}

size_t Headers::Count(std::string_view name) const {
  return std::ranges::count_if(*this, [name](Header field) { return SameName(field.name, name); });
}

namespace {

// Stops, and returns true, when `found` does.
template <typename Found>
bool FindToken(const Headers& headers, std::string_view name, Found found) {
  for (const Header field : headers) {
    if (!SameName(field.name, name)) continue;
    for (const std::string_view item : absl::StrSplit(field.value, ',', absl::SkipWhitespace())) {
      if (found(absl::StripAsciiWhitespace(item))) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::string_view> Headers::Tokens(std::string_view name) const {
  std::vector<std::string_view> tokens;
  FindToken(*this, name, [&](std::string_view item) { return tokens.push_back(item), false; });
  return tokens;
}

bool Headers::HasToken(std::string_view name, std::string_view token) const {
  return FindToken(*this, name, [token](std::string_view item) { return SameName(item, token); });
}

void Headers::Add(std::string_view name, std::string_view value) {
  const size_t offset = text_.size();
  const size_t size = offset + name.size() + value.size() + 4;
  std::string old;  // The arguments may point into it.
  if (size > text_.capacity()) {
    old.reserve(std::max<size_t>(2 * size, 128));
    old.assign(text_).swap(text_);
  }
  text_.resize(size);
  char* end = text_.data() + offset;
  for (const std::string_view piece : {name, {": "}, value, {"\r\n"}})
    end = std::ranges::copy(piece, end).out;
  entries_.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(name.size()),
                      static_cast<uint32_t>(value.size())});
}

void Headers::Set(std::string_view name, std::string_view value) {
  const size_t before = size();
  Add(name, value);
  const Header added = (*this)[before];
  RemoveIf([added](Header field) {
    return field.name.data() != added.name.data() && SameName(field.name, added.name);
  });
}

void Headers::Remove(std::string_view name) {
  RemoveIf([name](Header field) { return SameName(field.name, name); });
}

void Headers::RemoveIf(absl::FunctionRef<bool(Header)> unwanted) {
  size_t first = 0;
  while (first < size() && !unwanted((*this)[first])) ++first;
  if (first == size()) return;
  Headers kept;
  for (size_t i = 0; i < size(); ++i) {
    if (i < first || (i > first && !unwanted((*this)[i]))) kept.push_back((*this)[i]);
  }
  *this = std::move(kept);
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
