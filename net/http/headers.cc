#include "weft/net/http/headers.h"

#include <cstring>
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

// Copies from `kPiece` to twice that many bytes, as two pieces that may overlap.
template <size_t kPiece>
void CopyBothEnds(std::string_view text, char* to) {
  std::memcpy(to, text.data(), kPiece);
  std::memcpy(to + text.size() - kPiece, text.data() + text.size() - kPiece, kPiece);
}

// Returns the end of the copy. Most names and values are so short that a call of memcpy would cost
// more than the copying.
[[gnu::always_inline]] inline char* CopyText(std::string_view text, char* to) {
  if (text.size() > 32 || text.size() < 4) {
    std::ranges::copy(text, to);
  } else if (text.size() >= 16) {
    CopyBothEnds<16>(text, to);
  } else if (text.size() >= 8) {
    CopyBothEnds<8>(text, to);
  } else {
    CopyBothEnds<4>(text, to);
  }
  return to + text.size();
}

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
    char* end = CopyText(name, text.data() + offset);
    end = std::copy_n(": ", 2, end);
    end = CopyText(value, end);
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
  Entry& entry = entries_.emplace_back();
  entry.offset = static_cast<uint32_t>(offset);
  entry.name_size = static_cast<uint32_t>(name.size());
  entry.value_size = static_cast<uint32_t>(value.size());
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
