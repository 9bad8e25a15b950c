#include "weft/net/http/internal/exchange/grpc_timeout.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace weft::http::internal {
namespace {

constexpr std::pair<char, int64_t> kUnits[] = {{'n', 1},
                                               {'u', 1'000},
                                               {'m', 1'000'000},
                                               {'S', 1'000'000'000},
                                               {'M', 60'000'000'000},
                                               {'H', 3'600'000'000'000}};

}  // namespace

std::string FormatTimeout(absl::Duration time) {
  const int64_t nanos = std::max<int64_t>(absl::ToInt64Nanoseconds(time), 1);
  const auto* unit = std::begin(kUnits);
  while ((nanos - 1) / unit->second + 1 > 99'999'999) ++unit;
  return absl::StrCat((nanos - 1) / unit->second + 1, std::string_view(&unit->first, 1));
}

std::optional<absl::Duration> ParseTimeout(std::string_view text) {
  const std::string_view digits = text.substr(0, text.size() - 1);
  int64_t count = 0;
  if (digits.size() > 8 || !std::ranges::all_of(digits, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(digits, &count))
    return std::nullopt;
  for (const auto& [letter, nanos] : kUnits) {
    if (text.back() == letter) return absl::Nanoseconds(nanos) * count;
  }
  return std::nullopt;
}

}  // namespace weft::http::internal
