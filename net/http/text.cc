#include "weft/net/http/text.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/civil_time.h"
#include "weft/loop/support/format.h"

namespace weft::http {
namespace {

constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";

}  // namespace

std::string_view ReasonPhrase(int status) {
  static constexpr std::pair<int, std::string_view> kPhrases[] = {
      {100, "Continue"},
      {101, "Switching Protocols"},
      {102, "Processing"},
      {103, "Early Hints"},
      {200, "OK"},
      {201, "Created"},
      {202, "Accepted"},
      {204, "No Content"},
      {205, "Reset Content"},
      {206, "Partial Content"},
      {301, "Moved Permanently"},
      {302, "Found"},
      {303, "See Other"},
      {304, "Not Modified"},
      {307, "Temporary Redirect"},
      {308, "Permanent Redirect"},
      {400, "Bad Request"},
      {401, "Unauthorized"},
      {403, "Forbidden"},
      {404, "Not Found"},
      {405, "Method Not Allowed"},
      {406, "Not Acceptable"},
      {408, "Request Timeout"},
      {409, "Conflict"},
      {410, "Gone"},
      {411, "Length Required"},
      {412, "Precondition Failed"},
      {413, "Content Too Large"},
      {414, "URI Too Long"},
      {415, "Unsupported Media Type"},
      {416, "Range Not Satisfiable"},
      {417, "Expectation Failed"},
      {422, "Unprocessable Content"},
      {426, "Upgrade Required"},
      {429, "Too Many Requests"},
      {431, "Request Header Fields Too Large"},
      {499, "Client Closed Request"},
      {500, "Internal Server Error"},
      {501, "Not Implemented"},
      {502, "Bad Gateway"},
      {503, "Service Unavailable"},
      {504, "Gateway Timeout"},
  };
  for (const auto& [code, phrase] : kPhrases) {
    if (code == status) return phrase;
  }
  return {};
}

std::string FormatDate(absl::Time time) {
  constexpr std::string_view kDays = "MonTueWedThuFriSatSun";
  const absl::CivilSecond civil = absl::ToCivilSecond(time, absl::UTCTimeZone());
  return support::Format("%s, %02d %s %04d %02d:%02d:%02d GMT",
                         kDays.substr(3 * static_cast<size_t>(absl::GetWeekday(civil)), 3),
                         civil.day(), kMonths.substr(3 * static_cast<size_t>(civil.month() - 1), 3),
                         civil.year(), civil.hour(), civil.minute(), civil.second());
}

std::optional<absl::Time> ParseDate(std::string_view text) {
  std::vector<std::string_view> words =
      absl::StrSplit(text, absl::ByAnyChar(" ,-"), absl::SkipEmpty());
  if (words.size() == 5)
    words = {words[0], words[2], words[1], words[4], words[3], "GMT"};  // asctime.
  if (words.size() != 6 || words[2].size() != 3 || words[5] != "GMT") return std::nullopt;
  const size_t month = kMonths.find(words[2]);
  absl::Time time;
  if (month == std::string_view::npos || month % 3 != 0 ||
      !absl::ParseTime(words[3].size() == 2 ? "%d %m %y %H:%M:%S" : "%d %m %Y %H:%M:%S",
                       absl::StrCat(words[1], " ", month / 3 + 1, " ", words[3], " ", words[4]),
                       &time, nullptr)) {
    return std::nullopt;
  }
  return time;
}

}  // namespace weft::http
