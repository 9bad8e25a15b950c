// ServeOptions::memory_budget, and one client's share of it.
//
// A client that already holds much must leave room for the rest: it may take more only while as
// much as it holds, up to a quarter of the budget, stays free. So the clients that hold the most
// are the first to be refused, and nobody needs a list of them.
//
// Threads: any.

#ifndef WEFT_NET_INTERNAL_MEMORY_ACCOUNT_H_
#define WEFT_NET_INTERNAL_MEMORY_ACCOUNT_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "weft/coro/fiber_local.h"

namespace weft::net::internal {

struct MemoryBudget {
  explicit MemoryBudget(size_t its_size) : size(its_size) {}

  const size_t size;
  std::atomic<size_t> used = 0;      // MemoryAccount::Force can take it over `size`.
  std::atomic<size_t> promised = 0;  // The part of `used` that is for input which has yet to come.
  std::atomic<bool> overdrawn = false;
};

class MemoryAccount {
 public:
  // The common account is for connections that have one request at a time. It is not one client's,
  // so it need leave no room.
  MemoryAccount(std::shared_ptr<MemoryBudget> budget, bool is_common)
      : budget_(std::move(budget)), is_common_(is_common) {}

  // A new account with the enclosing Serve. Null outside Serve.
  static std::shared_ptr<MemoryAccount> Open();
  // The one that `current_account` is bound to, or else the common one. Null outside Serve.
  static std::shared_ptr<MemoryAccount> Current();

  size_t held() const { return held_.load(std::memory_order_relaxed); }
  // What is left of the whole budget.
  size_t free() const;
  bool HasRoomFor(size_t more) const;
  // Whether the budget is nearly used up, and this account holds a real share of it, which is
  // more than is left.
  bool CrowdsOthers() const;
  // The error for what does not fit.
  absl::Status Exhausted() const;

  bool TryTake(size_t more);
  // For memory that is in use already, whether or not it fits.
  void Force(size_t more);
  void GiveBack(size_t size);

  // Takes up to `wanted` for input that a client is invited to send, and returns how much. Such
  // promises only make transfers faster, so together they get at most a quarter of the budget.
  size_t Promise(size_t wanted);
  void EndPromise(size_t size);
  bool promises_are_scarce() const;

  // One claim at a time may go over the budget, uncounted.
  bool TryOverdraw() { return !budget_->overdrawn.exchange(true); }
  void EndOverdraft() { budget_->overdrawn = false; }

 private:
  bool Fits(size_t used, size_t more) const;

  const std::shared_ptr<MemoryBudget> budget_;
  const bool is_common_;
  std::atomic<size_t> held_ = 0;
};

// A connection that runs many handlers binds this, so that their claims count as one client's.
extern constinit FiberLocal<std::shared_ptr<MemoryAccount>> current_account;

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_MEMORY_ACCOUNT_H_
