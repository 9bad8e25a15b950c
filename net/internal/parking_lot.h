// The connections that wait on one loop for input, without fibers.
//
// Threads: the loop's.

#ifndef WEFT_NET_INTERNAL_PARKING_LOT_H_
#define WEFT_NET_INTERNAL_PARKING_LOT_H_

#include <map>

#include "absl/time/time.h"
#include "weft/loop/timer.h"
#include "weft/net/internal/connection.h"
#include "weft/queue/list.h"

namespace weft::net::internal {

class ParkingLot {
 public:
  // `resume` is given each connection when it has input, or has expired.
  ParkingLot(Loop& loop, Callback<Connection&> resume) : loop_(loop), resume_(resume) {}

  // Until its `idle_until`. It throws std::bad_alloc, if at all, before it has taken the
  // connection.
  void Park(Connection& connection);
  // Expires up to that many of those that have been here longest, and for over a second.
  void ExpireOldest(size_t count);
  // Expires every connection, now and in future.
  void Close();

 private:
  // Connections with one timeout, which therefore expire in order.
  struct Row {
    List<Connection> parked;
    Timer timer;
  };
  using Rows = std::map<absl::Duration, Row>;

  void Expire(Rows::iterator row);

  Loop& loop_;
  const Callback<Connection&> resume_;
  Rows rows_;
  bool closed_ = false;
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_PARKING_LOT_H_
