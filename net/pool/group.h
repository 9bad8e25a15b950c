// What the pools of one client share: a mutex, the cancellation of their daemons, and the limits on
// idle exclusive connections.
//
// Threads: any. Lifetime: its pools and its daemon keep it.

#ifndef WEFT_NET_POOL_GROUP_H_
#define WEFT_NET_POOL_GROUP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/runtime.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/net/pool/connection.h"
#include "weft/queue/list.h"

namespace weft::net::pool {

class Group;
class Pool;
struct Endpoint;

// A pool's record of one connection, which the group's mutex guards. It is destroyed once it is
// neither in its endpoint's lists nor in use.
struct Entry : ListNode<Endpoint>, ListNode<Group> {
  std::unique_ptr<Connection> connection;  // Null while its first caller is opening it.
  Pool* pool = nullptr;
  Endpoint* endpoint = nullptr;  // Null once the pool has dropped it.
  uint64_t number = 0;           // Later connections have higher ones.
  size_t calls = 0;
  bool is_new = false;  // It has only just been opened.

  // For a shared connection.
  size_t capacity = 0;
  const Loop* loop = nullptr;
  const Runtime* runtime = nullptr;
  size_t loop_index = 0;

  // For an exclusive one.
  Instant idle_since;
};

class Group : public std::enable_shared_from_this<Group> {
 public:
  struct Options {
    absl::Duration idle_timeout = absl::Seconds(30);
    // Connections beyond this number are closed after a second of idleness, so that wide bursts
    // reuse them. With 0, they are closed at once.
    size_t max_idle = 256;
  };

  explicit Group(const Options& options) : options_(options) {}

  // Cancels the daemons of all its pools, now and in future.
  void Close();

 private:
  friend class Lease;
  friend class Place;
  friend class Pool;

  // Holds the mutex. The connections that are dropped meanwhile are closed after it is released.
  class Lock {
   public:
    explicit Lock(Group& group) : group_(group), lock_(group.mutex_) {}
    ~Lock() {
      if (lock_.owns_lock()) Unlock();
    }

    void Unlock();
    void Relock() { lock_.lock(); }

   private:
    Group& group_;
    std::unique_lock<std::mutex> lock_;
  };

  // These need the lock.
  void AddIdle(Entry& entry);
  void RemoveIdle(Entry& entry);
  void Destroy(Entry& entry) { doomed_.PushBack(entry); }
  Instant NextExpiry() const;
  // Drops the idle connections that are too old or too many.
  void Expire(Instant now);
  // After AddIdle, in a fiber: calls Expire, and sees that a daemon will call it again when that is
  // due.
  void ScheduleExpiry();

  void ExpireInTime(const CancelHandle& own);

  const Options options_;
  const CancelHandle closer_;

  std::mutex mutex_;         // Guards the rest, and the state of the pools.
  List<Entry, Group> idle_;  // The oldest first.
  size_t idle_count_ = 0;
  List<Entry, Group> doomed_;
  std::optional<CancelHandle> expirer_;
  Instant expirer_wakes_ = Instant::Never();
};

}  // namespace weft::net::pool

#endif  // WEFT_NET_POOL_GROUP_H_
