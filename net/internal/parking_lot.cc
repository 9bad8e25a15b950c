#include "weft/net/internal/parking_lot.h"

#include "weft/coro/idle.h"
#include "weft/coro/metrics.h"
#include "weft/loop/instant.h"

namespace weft::net::internal {
namespace {

const metrics::Gauge& Parked() {
  static const metrics::Gauge gauge("weft_parked_connections",
                                    "Connections that wait for a request without a fiber.");
  return gauge;
}

}  // namespace

void ParkingLot::Park(Connection& connection) {
  using enum Connection::Arrival;
  const metrics::Gauge& parked = Parked();
  if (closed_) return connection.arrival = kExpired, resume_(connection);
  connection.parked_at = loop_.Now();
  const absl::Duration timeout = connection.idle_until - connection.parked_at;
  const auto row = rows_.try_emplace(absl::Ceil(timeout, absl::Milliseconds(50))).first;
  parked.Add(1);
  connection.Pack();
  row->second.parked.PushBack(connection);
  loop_.Start(connection.readable, IoRequest::Readable(connection.socket()),
              [this, &connection](IoResult result) {
                Parked().Add(-1);
                connection.Unlink();
                const bool rested = loop_.Now() >= connection.parked_at + kIdleAfter;
                connection.arrival = result.error() == ECANCELED ? kExpired
                                     : rested                    ? kAfterLongRest
                                                                 : kPrompt;
                resume_(connection);
              });
  if (!row->second.timer.active() && timeout != absl::InfiniteDuration())
    row->second.timer.Start(loop_, row->first, [this, row] { Expire(row); });
}

void ParkingLot::Expire(Rows::iterator row) {
  const Instant now = loop_.Now();
  List<Connection>& parked = row->second.parked;
  while (!parked.empty() && parked.front()->parked_at + row->first <= now)
    loop_.Cancel(parked.PopFront()->readable);
  if (parked.empty()) return void(rows_.erase(row));
  row->second.timer.StartAt(loop_, parked.front()->parked_at + row->first,
                            [this, row] { Expire(row); });
}

void ParkingLot::ExpireOldest(size_t count) {
  for (const Instant rested = loop_.Now() + -kIdleAfter; count > 0; --count) {
    Connection* oldest = nullptr;
    for (auto& [timeout, row] : rows_) {
      Connection* const first = row.parked.front();
      if (first != nullptr && first->parked_at <= (oldest != nullptr ? oldest->parked_at : rested))
        oldest = first;
    }
    if (oldest == nullptr) return;
    oldest->Unlink();
    loop_.Cancel(oldest->readable);
  }
}

void ParkingLot::Close() {
  closed_ = true;
  for (auto& [timeout, row] : rows_) {
    while (Connection* connection = row.parked.PopFront()) loop_.Cancel(connection->readable);
  }
  rows_.clear();
}

}  // namespace weft::net::internal
