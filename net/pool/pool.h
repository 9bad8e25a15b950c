// A client's connections to one service, for any protocol. It opens them, limits their number,
// backs off from addresses that fail, and serves the calls that wait in the order in which they
// came.
//
//   pool::Place place(*pool);
//   WEFT_ASSIGN_OR_RETURN(pool::Lease lease, pool->Acquire(place));
//   ...  // Uses lease.connection().
//   lease.Release(pool::Outcome::kServed);
//
// A call that needs an exclusive connection opens it in its own fiber. Daemons open the shared ones
// and look up names, so that no caller's cancellation fails the others. Each loop has
// shared connections of its own. It is lent another loop's only when it may open none.
//
// A LoadShedder sees the calls that wait under the limit, as it sees those that wait for a
// Semaphore.
//
// Threads: Acquire needs a fiber, on any loop. Lifetime: it outlives its leases.

#ifndef WEFT_NET_POOL_POOL_H_
#define WEFT_NET_POOL_POOL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/retry.h"
#include "weft/coro/support/line_users.h"
#include "weft/coro/waiter.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/net/pool/connection.h"
#include "weft/net/pool/group.h"
#include "weft/net/pool/place.h"
#include "weft/queue/list.h"

namespace weft::net::pool {

enum class Outcome : uint8_t {
  kServed,   // The server has shown that it takes calls. An exclusive connection is fit for more.
  kUnused,   // No call was made.
  kUnknown,  // An exclusive connection is closed.
};

// One call's use of a connection.
//
// Threads: any, but an exclusive connection is given back for further use only by a fiber.
class Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept { *this = std::move(other); }
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { Release(Outcome::kUnknown); }

  Connection& connection() const { return *entry_->connection; }
  // Whether the connection was opened for this call, so that it cannot have died while idle.
  bool is_new() const { return is_new_; }
  // The loop of the caller's Runtime on which a shared connection must be used.
  size_t loop_index() const { return entry_->loop_index; }

  // It never waits. Later calls do nothing.
  void Release(Outcome outcome);

 private:
  friend class Pool;

  Entry* entry_ = nullptr;
  bool is_new_ = false;
};

// A daemon's repeated work: connecting from one loop to one address, or looking up the name.
struct Attempts {
  bool running = false;
  uint64_t last_failure = 0;  // The pool numbers its failures.
  bool resting = false;       // In the pause after that failure.
  std::optional<Backoff> backoff;

  // Of a dial that is running.
  Instant began;
  const Place* starter = nullptr;  // Until that call stops waiting.
  std::optional<CancelHandle> abandon;
  bool outdated = false;  // Its failure would say nothing of the server as it is now.
};

// One of a service's addresses.
struct Endpoint {
  SocketAddress address;
  List<Entry, Endpoint> shared;
  List<Entry, Endpoint> idle;  // Exclusive ones, the oldest first.
  List<Entry, Endpoint> busy;
  size_t count = 0;  // Those, and the daemons that are connecting.
  std::map<const Loop*, Attempts> dials;
  uint64_t last_failure = 0;  // Of any loop's.
  // The server made its latest connection exclusive, as one that chooses HTTP/1.1 by ALPN does.
  bool declines_sharing = false;
  bool removed = false;  // The name no longer has this address.

  // These keep later calls from overtaking one that waits. The first is the call for which room to
  // dial is kept. The second takes no more calls, so that it can be closed to make room.
  const Place* room_kept_for = nullptr;
  const Entry* emptying = nullptr;
};

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  struct Options {
    // Opens a connection, which is exclusive unless it `may_share`. It may outlive the callers.
    std::function<absl::StatusOr<std::unique_ptr<Connection>>(const SocketAddress&, bool may_share)>
        connect;
    // Adds the service's addresses, which take calls in turn. If it fails, it may still have added
    // some. Without it there is one endpoint, which has no address.
    std::function<absl::Status(std::vector<SocketAddress>&)> look_up;
    // To each address. Those that take no more calls and are about to close do not count.
    size_t max_connections = SIZE_MAX;
    // After a failure, an address is left alone for a pause that doubles from 100 ms up to this.
    absl::Duration max_backoff = absl::Seconds(5);
    // Whether calls fail at once during those pauses. If not, a call that has no connection to wait
    // for always makes an attempt, and a dial that has outlasted its callers' patience is replaced.
    bool fails_during_backoff = false;
    // What to call the limit in the error of a caller that gives up waiting under it.
    std::string limit_name = "the limit on connections";
  };

  // It must be owned by a shared_ptr.
  Pool(std::shared_ptr<Group> group, Options options);
  Pool(const Pool&) = delete;
  ~Pool();

  // Waits for room on a connection. It fails with the latest error from connecting once every
  // address has had its chance. Cancelling loses nothing.
  absl::StatusOr<Lease> Acquire(Place& place);

  // Whether it has no connection, and is opening none.
  bool empty() const;

 private:
  friend class Group;
  friend class Lease;
  friend class Place;

  // A call of Acquire.
  struct Caller {
    Place& place;
    const Loop* loop;
    const Runtime* runtime;
    uint64_t failures_before;
    Entry* entry = nullptr;  // What it has been given.
    bool is_new = false;
    bool passed_an_endpoint = false;
    bool lacked_memory = false;
    Waiter* sleeper = nullptr;
  };

  // Callers of one loop whom the same connections suit, so that if the first must wait, all must.
  struct Line {
    bool Suits(const Caller& caller) const;
    Caller& first() const { return *callers.begin()->second; }

    std::map<uint64_t, Caller*> callers;  // By ticket.
    bool blocked = false;                 // During Serve.
  };

  // In pool.cc, without the lock.
  absl::StatusOr<Lease> AcquireAny(Place& place);
  absl::Status OpenOwn(Lease& lease, const Place& place);

  // In pool.cc, with the lock.
  absl::Status AwaitEntry(Caller& caller, Group::Lock& lock);
  absl::Status Doze(Caller& caller, Group::Lock& lock);
  // Gives what there is to those who wait, and wakes those who can do something else.
  void Serve();
  // Whether the limit on connections, and not a slow dial, keeps the caller waiting.
  bool IsFullFor(const Caller& caller) const;
  // For a caller that must wait: keeps room for it, and returns whether it can dial now.
  bool KeepRoom(Endpoint& endpoint, const Caller& caller);
  bool TryGrant(Caller& caller);
  static Entry* FindShared(Endpoint& endpoint, const Caller& caller, bool own_loop);
  Entry* FindExclusive(Endpoint& endpoint, Caller& caller);
  static bool HasUsableShared(Endpoint& endpoint, const Caller& caller);
  // At the limit: the connection to close so that the caller can have one that suits it, or null.
  static Entry* ChooseVictim(Endpoint& endpoint, const Caller& caller);
  bool HasRoom(const Endpoint& endpoint, const Caller& caller) const;
  // The same, after closing a victim if that is unused.
  bool MakeRoom(Endpoint& endpoint, const Caller& caller);
  // Null if there is no memory.
  Entry* NewEntry(Endpoint& endpoint);
  void Release(Entry& entry, Outcome outcome);
  void Drop(Entry& entry);

  // In pool_attempts.cc, with the lock.
  static bool IsDialling(const Endpoint& endpoint, const Caller& caller);
  bool IsResting(Endpoint& endpoint, const Caller& caller) const;
  // Whether the caller's loop should open a shared connection there, if there is room.
  bool WantsDial(Endpoint& endpoint, const Caller& caller) const;
  bool IsHopeless(const Caller& caller);
  bool LookUpIsDue(Instant now) const;
  absl::Status StartAttempts(const Caller& caller);
  absl::Status StartDaemon(std::string_view name, Attempts& attempts, std::function<void()> work);
  void LeaveDials(const Caller& caller, bool gave_up);
  void NoteFailure(Attempts& attempts, const absl::Status& why);
  void Rest(Attempts& attempts, Group::Lock& lock);
  absl::Status Adopt(Endpoint& endpoint, std::unique_ptr<Connection> connection);
  void SetAddresses(const std::vector<SocketAddress>& addresses, bool complete);
  void DoubtAddresses();
  void EndBackoffsIfCutOff();

  // In pool_attempts.cc, without the lock.
  void Dial(const std::shared_ptr<Endpoint>& endpoint, const CancelHandle& abandon);
  void LookUp();
  void OnCapacity(uint64_t number, Connection::Capacity capacity);

  const std::shared_ptr<Group> group_;
  const Options options_;
  support::LineUsers users_;

  // The group's mutex guards the rest.
  std::vector<std::shared_ptr<Endpoint>> endpoints_;
  size_t next_endpoint_ = 0;
  std::list<Line> lines_;
  uint64_t next_ticket_ = 1;
  uint64_t next_number_ = 0;
  uint64_t progress_ = 0;  // Counts the signs that a server takes calls.
  uint64_t failures_ = 0;
  absl::Status last_failure_;
  Attempts look_ups_;
  Instant looked_up_at_;
  Instant look_up_at_ = Instant::Past();
};

}  // namespace weft::net::pool

#endif  // WEFT_NET_POOL_POOL_H_
