// Runs a pool's hook on a new session, and makes the settings that it chose outlast each reset.

#ifndef WEFT_NET_POSTGRES_INTERNAL_SET_UP_H_
#define WEFT_NET_POSTGRES_INTERNAL_SET_UP_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/postgres/internal/session.h"

namespace weft::postgres::internal {

// `hook` makes its queries on `session`. After a failure the session is not fit for use.
absl::Status SetUp(Session& session, absl::FunctionRef<absl::Status()> hook);

}  // namespace weft::postgres::internal

#endif  // WEFT_NET_POSTGRES_INTERNAL_SET_UP_H_
