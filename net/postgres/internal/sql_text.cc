#include "weft/net/postgres/internal/sql_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace weft::postgres::internal {
namespace {

bool IsInWord(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || !absl::ascii_isascii(c);
}

// Takes the next word, and whatever is before it, off `text`. It is empty at the end.
std::string_view TakeWord(std::string_view& text) {
  const auto first = std::ranges::find_if(text, IsInWord);
  const auto last = std::find_if_not(first, text.end(), IsInWord);
  const std::string_view word(first, last);
  text = std::string_view(last, text.end());
  return word;
}

}  // namespace

bool MayBeSeveralStatements(std::string_view sql) {
  return absl::StrContains(absl::StripSuffix(absl::StripTrailingAsciiWhitespace(sql), ";"), ';');
}

bool HasWord(std::string_view sql, std::string_view wanted) {
  for (std::string_view word = TakeWord(sql); !word.empty(); word = TakeWord(sql)) {
    if (absl::EqualsIgnoreCase(word, wanted)) return true;
  }
  return false;
}

bool MayEndTransaction(std::string_view sql) {
  if (HasWord(sql, "COMMIT") || HasWord(sql, "PREPARE")) return true;
  if (!HasWord(sql, "END")) return false;
  // END is another name for COMMIT at the start of a statement, where a comment could hide it.
  // Elsewhere it closes a CASE.
  for (std::string_view statement : absl::StrSplit(sql, ';')) {
    statement = absl::StripLeadingAsciiWhitespace(statement);
    if (statement.starts_with("--") || statement.starts_with("/*")) return true;
    if (absl::EqualsIgnoreCase(TakeWord(statement), "END")) return true;
  }
  return false;
}

std::vector<std::string_view> DottedWords(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::string_view word = TakeWord(text); !word.empty(); word = TakeWord(text)) {
    if (absl::StrContains(word, '.')) words.push_back(word);
  }
  return words;
}

}  // namespace weft::postgres::internal
