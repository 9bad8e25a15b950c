// The statuses of //net/postgres. All have the mark of a dependency's error.

#ifndef WEFT_NET_POSTGRES_INTERNAL_ERRORS_H_
#define WEFT_NET_POSTGRES_INTERNAL_ERRORS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace weft::postgres::internal {

inline constexpr std::string_view kSqlStatePayload = "weft/sqlstate";

// "postgres: <message>". `state` is the server's SQLSTATE, if it gave one.
absl::Status Error(absl::StatusCode code, std::string_view message, std::string_view state = {});

// The server's answer to a statement, with the code that suits its SQLSTATE.
absl::Status ServerError(std::string_view state, std::string_view message);

// Unknown, for a statement that may have been committed before `cause` hid its result.
absl::Status OutcomeUnknown(const absl::Status& cause, std::string_view sql);

// "query" and the start of `sql`, up to its first string, which might be a secret.
std::string NameOfQuery(std::string_view sql);

// One of libpq's messages, on one line.
std::string OneLine(std::string_view text);

}  // namespace weft::postgres::internal

#endif  // WEFT_NET_POSTGRES_INTERNAL_ERRORS_H_
