// Shares a few costly things, such as connections to a database, among many fibers.
//
//   weft::ResourcePool<Session> sessions([] { return Session::Open(); }, {.max_size = 8});
//   auto count = [](Session& session) { return session.Count(); };
//   WEFT_ASSIGN_OR_RETURN(int rows, sessions.Use(count));
//
// A resource is made when one is needed and none is idle. Callers wait in order of arrival, for as
// long as their Timeout allows, and cancelling that wait loses nothing.
//
// Threads: fibers only, on any loops. A resource is used by one at a time, and on any of the loops.
// Lifetime: it outlives its leases. Destroying a resource must not wait.

#ifndef WEFT_CORO_RESOURCE_POOL_H_
#define WEFT_CORO_RESOURCE_POOL_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"

namespace weft {

template <typename T>
class ResourcePool {
 public:
  struct Options {
    // In use, idle or being made. At least 1.
    size_t max_size = 16;
    // One that has been idle for this long is destroyed by the next call.
    absl::Duration idle_timeout = absl::Minutes(5);
    // Is asked before an idle resource is given out, and after a use that was cut short. It must
    // not wait. Without it, such a use destroys the resource, which may be halfway through
    // something.
    std::function<bool(T&)> is_good;
    // What to call the resources in the error of a caller that gives up waiting for one.
    std::string name = "resources";
  };

  // For a use that does not fit in one function. Unless the pool has an `is_good` to ask, call
  // Release once all has gone well: a lease that is only destroyed counts as cut short.
  class Lease {
   public:
    Lease(Lease&&) noexcept = default;
    ~Lease() {
      const auto& is_good = pool_->options_.is_good;
      if (resource_ != nullptr && is_good && is_good(*resource_)) {
        Release();
      } else {
        Discard();
      }
    }

    T& operator*() const { return *resource_; }
    T* operator->() const { return resource_.get(); }

    // Gives the resource back for the next caller.
    void Release() {
      if (resource_ != nullptr && InFiber()) {
        pool_->PutIdle(std::move(resource_));
      } else {
        Discard();
      }
    }
    // Destroys the resource now, and makes room for another.
    void Discard() {
      if (std::exchange(resource_, nullptr) != nullptr) pool_->room_.Release();
    }

   private:
    friend class ResourcePool;

    Lease(ResourcePool& pool, std::unique_ptr<T> resource)
        : pool_(&pool), resource_(std::move(resource)) {}

    ResourcePool* pool_;
    std::unique_ptr<T> resource_;
  };

  // `make` may wait, and runs in the fiber that needs a resource. Its error is that caller's.
  ResourcePool(std::function<absl::StatusOr<T>()> make, Options options)
      : make_(std::move(make)), options_(std::move(options)) {}
  explicit ResourcePool(std::function<absl::StatusOr<T>()> make)
      : ResourcePool(std::move(make), Options()) {}

  // Calls `function(resource)`, and returns its result. Any error counts as cutting the use short.
  template <typename F>
  internal::ResultOf<F, T&> Use(F&& function) {
    WEFT_ASSIGN_OR_RETURN(Lease lease, Acquire());
    internal::ResultOf<F, T&> result = internal::Call(function, *lease);
    if (result.ok()) lease.Release();
    return result;
  }

  absl::StatusOr<Lease> Acquire() {
    if (options_.max_size == 0) return InvalidInput("a pool's max_size is 0");
    WEFT_RETURN_IF_ERROR(AwaitRoom());
    absl::Cleanup leave = [this] { room_.Release(); };
    std::unique_ptr<T> resource = TakeIdle();
    if (resource == nullptr) {
      WEFT_ASSIGN_OR_RETURN(T made, make_());
      resource = std::make_unique<T>(std::move(made));
    }
    std::move(leave).Cancel();
    return Lease(*this, std::move(resource));
  }

  // Any thread.
  size_t in_use() const { return options_.max_size - room_.available(); }

 private:
  struct Idle {
    std::unique_ptr<T> resource;
    Instant since;
  };

  absl::Status AwaitRoom() {
    absl::Status status = room_.Acquire();
    if (status.ok() || room_.available() > 0) return status;
    return ErrnoStatus(
        ErrnoOf(status), "wait for a pool",
        absl::StrCat("whose ", options_.max_size, " ", options_.name, " are all in use"));
  }

  // The most recently used, so that the rest can expire.
  std::unique_ptr<T> TakeIdle() {
    for (const Instant now = Now();;) {
      std::unique_lock lock(mutex_);
      if (idle_.empty()) return nullptr;
      const bool expired = now >= idle_.front().since + options_.idle_timeout;
      std::unique_ptr<T> resource = std::move((expired ? idle_.front() : idle_.back()).resource);
      if (expired) {
        idle_.pop_front();
      } else {
        idle_.pop_back();
      }
      lock.unlock();
      if (!expired && (!options_.is_good || options_.is_good(*resource))) return resource;
    }
  }

  void PutIdle(std::unique_ptr<T> resource) {
    CatchExceptions([&] {
      const std::lock_guard lock(mutex_);
      idle_.push_back({std::move(resource), Now()});
      return absl::OkStatus();
    }).IgnoreError();
    room_.Release();
  }

  const std::function<absl::StatusOr<T>()> make_;
  const Options options_;
  Semaphore room_{options_.max_size};
  std::mutex mutex_;
  std::deque<Idle> idle_;  // The oldest first.
};

}  // namespace weft

#endif  // WEFT_CORO_RESOURCE_POOL_H_
