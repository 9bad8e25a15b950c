#include "weft/net/park.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/internal/server.h"
#include "weft/net/internal/shard.h"
#include "weft/net/serve.h"
#include "weft/queue/require.h"

namespace weft::net {
namespace {

using internal::Connection;
using internal::served;
using internal::Served;
using Read = absl::FunctionRef<absl::StatusOr<size_t>()>;

// For the rest of an exchange to come, on a connection that is likely to go idle again.
constexpr absl::Duration kBrief = absl::Milliseconds(50);

const absl::Status& Parking() {
  static const absl::NoDestructor<absl::Status> status(FromDependency(
      absl::CancelledError("the connection is to be parked: return this from the handler")));
  return *status;
}

absl::StatusOr<size_t> WaitInFiber(Read read, absl::Duration limit) {
  const Timeout timeout(limit);
  absl::StatusOr<size_t> size = internal::UnlessDrained(read);
  return absl::IsDeadlineExceeded(size.status()) && timeout.expired() ? 0 : std::move(size);
}

absl::StatusOr<size_t> WaitOrAskToPark(const Served& own, Stream& stream, Read read,
                                       absl::Duration limit, absl::Duration waited) {
  Connection& connection = *own.connection;
  // The first wait after parking finds its input at once. It is the second that may be brief.
  const bool brief = connection.arrival == Connection::Arrival::kAfterLongRest && ++own.waits == 2;
  absl::Duration patience = brief || own.shard.short_of_stacks() ? kBrief : kIdleAfter;
  if (std::exchange(own.leaves, false) || own.shard.WantsToGiveOneAway())
    patience = absl::ZeroDuration();
  patience -= std::min(patience, waited);
  for (;; patience = kIdleAfter) {
    if (limit <= patience) return WaitInFiber(read, limit);
    {
      const IdleTimeout idle(patience);
      absl::StatusOr<size_t> size = internal::UnlessDrained(read);
      if (size.ok() || !idle.Caused(size.status())) return size;
    }
    WEFT_RETURN_IF_ERROR(BeginWait());
    limit -= patience;
    // Bytes that a layer still holds need this fiber to send them.
    if (&stream == connection.stream.get()) break;
    if (const size_t all = stream.Undelivered(); all <= connection.stream->Undelivered()) break;
  }
  connection.idle_until = std::min(Now() + limit, Deadline());
  own.asked_to_park = true;
  return Parking();
}

absl::StatusOr<size_t> WaitForRequest(Stream& stream, Read read, absl::Duration limit,
                                      absl::Duration waited) {
  using enum Connection::Arrival;
  const Served* const own = served.Get();
  if (own == nullptr || own->shard.index() != CurrentLoopIndex() || !own->shard.IsHandlerAlone())
    return WaitInFiber(read, limit);
  Connection& connection = *own->connection;
  own->asked_to_park = false;
  // Input that is no request, such as part of a TLS record, must not restart the timeout.
  const Instant until = std::exchange(connection.idle_until, Instant::Never());
  if (connection.arrival == kExpired) {
    connection.arrival = kPrompt;
    return 0;
  }
  if (until != Instant::Never()) limit = std::min(limit, std::max(until - Now(), kBrief));
  return WaitOrAskToPark(*own, stream, read, limit, waited);
}

}  // namespace

absl::StatusOr<size_t> ReadOrPark(Stream& stream, std::span<char> buffer,
                                  absl::Duration idle_timeout) {
  return WaitForRequest(
      stream, [&] { return stream.Read(buffer); }, idle_timeout, absl::ZeroDuration());
}

absl::StatusOr<bool> WaitOrPark(Stream& stream, absl::Duration idle_timeout,
                                absl::Duration waited) {
  auto wait = [&]() -> absl::StatusOr<size_t> {
    WEFT_RETURN_IF_ERROR(stream.WaitForInput());
    return 1;
  };
  WEFT_ASSIGN_OR_RETURN(const size_t more, WaitForRequest(stream, wait, idle_timeout, waited));
  return more > 0;
}

// The server remembers that it asked, so the handler may wrap the error in any way.
bool IsParking(const absl::Status& status) {
  const Served* const own = served.Get();
  if (own == nullptr || own->shard.index() != CurrentLoopIndex()) return false;
  return own->asked_to_park && Repeats(status, Parking());
}

bool ShouldPark() {
  const Served* const own = served.Get();
  if (own == nullptr || own->shard.index() != CurrentLoopIndex()) return false;
  own->leaves = own->leaves || own->shard.WantsToGiveOneAway();
  return own->leaves;
}

internal::LockedStates internal::LockStates() {
  const Served* const own = served.Get();
  WEFT_REQUIRE(own != nullptr, "ConnectionState is for a handler of Serve");
  std::unique_lock lock(own->state_mutex);
  WEFT_REQUIRE(own->connection != nullptr, "ConnectionState is for a handler of Serve");
  return {std::move(lock), own->connection->state};
}

}  // namespace weft::net
