// Connects to PostgreSQL, and says whether a failure to connect is worth another attempt.

#ifndef WEFT_NET_POSTGRES_INTERNAL_DIAL_H_
#define WEFT_NET_POSTGRES_INTERNAL_DIAL_H_

#include <libpq-fe.h>

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

namespace weft::postgres::internal {

struct Finish {
  void operator()(PGconn* connection) const { PQfinish(connection); }
};
using Handle = std::unique_ptr<PGconn, Finish>;

// As Connection::Open. The handle is in non-blocking mode. No error repeats the password.
absl::StatusOr<Handle> Dial(std::string_view where);

}  // namespace weft::postgres::internal

#endif  // WEFT_NET_POSTGRES_INTERNAL_DIAL_H_
