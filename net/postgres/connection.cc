#include "weft/net/postgres/connection.h"

#include <utility>

#include "weft/coro/status.h"
#include "weft/net/postgres/internal/dial.h"
#include "weft/net/postgres/internal/session.h"

namespace weft::postgres {

absl::StatusOr<Connection> Connection::Open(std::string_view where) {
  WEFT_ASSIGN_OR_RETURN(internal::Handle handle, internal::Dial(where));
  return Connection(std::make_unique<internal::Session>(std::move(handle), /*pooled=*/false));
}

Connection::Connection(std::unique_ptr<internal::Session> session) : session_(std::move(session)) {}
Connection::Connection(Connection&&) noexcept = default;
Connection& Connection::operator=(Connection&&) noexcept = default;
Connection::~Connection() = default;

absl::StatusOr<Rows> Connection::Query(std::string_view sql, Parameters parameters) {
  return session_->Query(sql, parameters);
}

absl::Status Connection::Transaction(absl::FunctionRef<absl::Status()> body) {
  return session_->Transaction(body);
}

bool Connection::idle() const { return session_ != nullptr && session_->idle(); }
bool Connection::IsGood() const { return session_ != nullptr && session_->IsGood(); }

}  // namespace weft::postgres
