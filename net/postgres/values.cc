#include "weft/net/postgres/values.h"

#include <libpq-fe.h>

#include <charconv>
#include <cmath>
#include <iterator>
#include <limits>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "weft/net/postgres/internal/errors.h"
#include "weft/queue/require.h"

namespace weft::postgres {
namespace {

template <std::floating_point T>
std::string ShortestDigits(T number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  // An integer column would refuse "1e+05", so numbers that could be exact integers are written
  // out.
  const T size = std::abs(number);
  const bool write_out = size >= 1 && size <= std::ldexp(T{1}, std::numeric_limits<T>::digits);
  char text[64];
  const std::to_chars_result result =
      write_out ? std::to_chars(std::begin(text), std::end(text), number, std::chars_format::fixed)
                : std::to_chars(std::begin(text), std::end(text), number);
  return {text, result.ptr};
}

}  // namespace

std::string Parameter::Digits(float number) { return ShortestDigits(number); }
std::string Parameter::Digits(double number) { return ShortestDigits(number); }
std::string Parameter::Digits(long double number) { return ShortestDigits(number); }

Rows::Rows(pg_result* result) : result_(result, PQclear) {}

size_t Rows::size() const { return PQntuples(result_.get()); }
size_t Rows::columns() const { return PQnfields(result_.get()); }

std::string_view Rows::name(size_t column) const {
  WEFT_REQUIRE(column < columns(), "the result has no such column");
  return PQfname(result_.get(), static_cast<int>(column));
}

std::optional<std::string_view> Rows::at(size_t row, size_t column) const {
  WEFT_REQUIRE(row < size() && column < columns(), "the result has no such row or column");
  const auto [down, across] = std::pair(static_cast<int>(row), static_cast<int>(column));
  if (PQgetisnull(result_.get(), down, across) != 0) return std::nullopt;
  return std::string_view(PQgetvalue(result_.get(), down, across),
                          PQgetlength(result_.get(), down, across));
}

std::optional<std::string_view> Rows::first() const {
  return empty() || columns() == 0 ? std::nullopt : at(0, 0);
}

uint64_t Rows::affected() const {
  uint64_t count = 0;
  return absl::SimpleAtoi(PQcmdTuples(result_.get()), &count) ? count : 0;
}

std::string SqlState(const absl::Status& status) {
  const auto payload = status.GetPayload(internal::kSqlStatePayload);
  return payload ? std::string(*payload) : std::string();
}

}  // namespace weft::postgres
