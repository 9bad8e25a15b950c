#include "weft/net/postgres/internal/sql_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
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

bool MayEndTransaction(std::string_view sql) {
  // END is another name for COMMIT at the start of a statement. Elsewhere it closes a CASE.
  const bool is_simple = !MayBeSeveralStatements(sql) && !absl::StrContains(sql, "--") &&
                         !absl::StrContains(sql, "/*");
  bool is_first = true;
  for (std::string_view word = TakeWord(sql); !word.empty(); word = TakeWord(sql)) {
    if (absl::EqualsIgnoreCase(word, "COMMIT") || absl::EqualsIgnoreCase(word, "PREPARE"))
      return true;
    if (absl::EqualsIgnoreCase(word, "END") && (is_first || !is_simple)) return true;
    is_first = false;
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
