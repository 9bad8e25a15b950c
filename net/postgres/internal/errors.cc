#include "weft/net/postgres/internal/errors.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weft/coro/status.h"
#include "weft/net/postgres/values.h"

namespace weft::postgres::internal {
namespace {

// By the start of a SQLSTATE. The first that fits applies.
constexpr std::pair<std::string_view, absl::StatusCode> kCodes[] = {
    {"08007", absl::StatusCode::kUnknown},   // transaction_resolution_unknown
    {"08P01", absl::StatusCode::kInternal},  // protocol_violation, as for a missing parameter
    {"08", absl::StatusCode::kUnavailable},
    {"22", absl::StatusCode::kOutOfRange},
    {"23505", absl::StatusCode::kAlreadyExists},
    {"23", absl::StatusCode::kFailedPrecondition},
    {"40003", absl::StatusCode::kUnknown},  // statement_completion_unknown
    {"40", absl::StatusCode::kAborted},
    {"53", absl::StatusCode::kResourceExhausted},
    {"57014", absl::StatusCode::kDeadlineExceeded},  // query_canceled, as by statement_timeout
    {"57P", absl::StatusCode::kUnavailable}};

}  // namespace

absl::Status Error(absl::StatusCode code, std::string_view message, std::string_view state) {
  absl::Status error(code, absl::StrCat("postgres: ", EscapeForLog(message)));
  if (!state.empty()) error.SetPayload(kSqlStatePayload, absl::Cord(state));
  return FromDependency(std::move(error));
}

absl::Status ServerError(std::string_view state, std::string_view message) {
  const auto* const known = std::ranges::find_if(
      kCodes, [state](const auto& each) { return state.starts_with(each.first); });
  return Error(known != std::end(kCodes) ? known->second : absl::StatusCode::kInternal,
               absl::StrCat(message, " (", state, ")"), state);
}

absl::Status OutcomeUnknown(const absl::Status& cause, std::string_view sql) {
  return Error(absl::StatusCode::kUnknown,
               absl::StrCat("it is not known whether ", NameOfQuery(sql),
                            " took effect: ", absl::StripPrefix(cause.message(), "postgres: ")),
               SqlState(cause));
}

std::string NameOfQuery(std::string_view sql) {
  constexpr size_t kMaxShown = 100;
  sql = absl::StripAsciiWhitespace(sql);
  size_t shown = 0;
  for (; shown < std::min(sql.size(), kMaxShown); ++shown) {
    // A dollar sign begins either a parameter or a string.
    const bool is_parameter = shown + 1 < sql.size() && absl::ascii_isdigit(sql[shown + 1]);
    if (sql[shown] == '\'' || (sql[shown] == '$' && !is_parameter)) break;
  }
  return absl::StrCat("query \"", OneLine(sql.substr(0, shown)),
                      shown < sql.size() ? "...\"" : "\"");
}

std::string OneLine(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), " ");
}

}  // namespace weft::postgres::internal
