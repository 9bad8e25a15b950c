#include "weft/net/postgres/values.h"

#include <libpq-fe.h>

#include <algorithm>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "weft/coro/status.h"
#include "weft/loop/support/format.h"
#include "weft/queue/require.h"

namespace weft::postgres {
namespace {

constexpr std::string_view kPayload = "weft/sqlstate";

// By the start of a state. The first that fits applies.
constexpr std::pair<std::string_view, absl::StatusCode> kCodes[] = {
    {"08", absl::StatusCode::kUnavailable},      {"22", absl::StatusCode::kOutOfRange},
    {"23505", absl::StatusCode::kAlreadyExists}, {"23", absl::StatusCode::kFailedPrecondition},
    {"40", absl::StatusCode::kAborted},          {"53", absl::StatusCode::kResourceExhausted},
    {"57P", absl::StatusCode::kUnavailable}};

}  // namespace

std::string Parameter::Digits(double number) { return support::Format("%.17g", number); }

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
  const auto payload = status.GetPayload(kPayload);
  return payload ? std::string(*payload) : std::string();
}

absl::Status internal::ServerError(std::string_view state, std::string_view message) {
  const auto* const known = std::ranges::find_if(
      kCodes, [state](const auto& each) { return state.starts_with(each.first); });
  absl::Status error(known != std::end(kCodes) ? known->second : absl::StatusCode::kInternal,
                     absl::StrCat("postgres: ", EscapeForLog(message), " (", state, ")"));
  error.SetPayload(kPayload, absl::Cord(state));
  return error;
}

}  // namespace weft::postgres
