#include "weft/net/http/headers.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http {

using internal::SameName;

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
  FindToken(*this, name, [&](std::string_view item) {
    tokens.push_back(item);
    return false;
  });
  return tokens;
}

bool Headers::HasToken(std::string_view name, std::string_view token) const {
  return FindToken(*this, name, [token](std::string_view item) { return SameName(item, token); });
}

void Headers::Add(std::string_view name, std::string_view value) {
  const size_t offset = text().size();
  const size_t size = offset + name.size() + value.size() + 4;
  auto append_to = [&](std::string& text) {
    char* end = std::ranges::copy(name, text.data() + offset).out;
    end = std::ranges::copy(value, std::copy_n(": ", 2, end)).out;
    std::copy_n("\r\n", 2, end);
  };
  if (size <= text_.size()) [[likely]] {
    append_to(text_);
  } else {
    // The arguments may point into the old text, so it is freed last.
    std::string larger(std::max<size_t>(size + size / 2, 128), '\0');
    text().copy(larger.data(), offset);
    append_to(larger);
    text_.swap(larger);
    if (entries_.empty()) entries_.reserve(8);
  }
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
    if (i < first || (i > first && !unwanted((*this)[i])))
      kept.Add((*this)[i].name, (*this)[i].value);
  }
  *this = std::move(kept);
}

bool IsValid(Header header) {
  return internal::IsToken(header.name) && internal::CountControls(header.value) == 0;
}

}  // namespace weft::http
