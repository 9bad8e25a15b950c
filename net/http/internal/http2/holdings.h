// The memory that one HTTP/2 connection holds for its peer, and a server's charge for that to
// net::ServeOptions::memory_budget.
//
// What an HTTP/1.1 connection could hold is free: some unread input, some queued output, and one
// reply of any size. Only what comes of having many streams is charged.
//
// Threads: the connection's loop.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_HOLDINGS_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_HOLDINGS_H_

#include <cstddef>
#include <memory>
#include <set>
#include <utility>

#include "absl/status/status.h"
#include "weft/net/internal/memory_account.h"

namespace weft::http::internal {

// What a client is told of a request that does not fit.
inline constexpr char kOverloaded[] = "the server is overloaded: its memory budget is used up";

class Holdings {
 public:
  // Bytes that a waiting sender has lent to its stream. The sender's own MemoryClaim may count
  // them.
  struct Loan {
    size_t size;
    bool claimed;

    auto operator<=>(const Loan&) const = default;
  };

  // Without an account, only the growth of windows is limited.
  explicit Holdings(std::shared_ptr<net::internal::MemoryAccount> account = nullptr)
      : account_(std::move(account)) {}
  Holdings(const Holdings&) = delete;

  const std::shared_ptr<net::internal::MemoryAccount>& account() const { return account_; }

  // A stream's buffer has changed in size. These bytes exist already, so they are never refused.
  void ChangeInput(size_t before, size_t after) {
    input_ += after - before;
    if (input_ > kFreeInput || charged_ > 0) Settle();
  }
  void ChangeOutput(size_t before, size_t after) {
    output_ += after - before;
    if (output_ > kFreeOutput || charged_ > 0) Settle();
  }
  void Add(Loan loan);
  void Remove(Loan loan);

  // Returns how much of what is `wanted` the windows may grow by.
  size_t GrowWindows(size_t wanted);
  void ShrinkWindows(size_t size);
  bool has_grown_windows() const { return growth_ > 0; }
  // Whether windows that are larger than their readers need should shrink.
  bool windows_are_scarce() const;

  // Whether some of the unread input should be dropped.
  bool HasTooMuchInput() const { return input_ > kFreeInput && !HasRoomFor(0); }
  // Whether so much output is waiting that no more should be asked for.
  bool HasTooMuchOutput() const {
    return (output_ > kFreeOutput || !loans_.empty()) && WaitingOutputExceedsFree();
  }
  // Fails if a sender should not be allowed to wait with a loan of that size.
  absl::Status CheckRoomForLoan(size_t size) const;
  // Whether output that waits for the peer counts against the budget.
  bool output_is_charged() const {
    if (account_ == nullptr || (output_ <= kFreeOutput && loans_.empty())) return false;
    return lent_claimed_ > 0 || UnclaimedOutput() > kFreeOutput;
  }

 private:
  static constexpr size_t kFreeInput = size_t{512} << 10;
  static constexpr size_t kFreeOutput = size_t{256} << 10;
  static constexpr size_t kMaxGrowth = size_t{32} << 20;

  bool HasRoomFor(size_t more) const { return account_ == nullptr || account_->HasRoomFor(more); }
  bool WaitingOutputExceedsFree() const;
  // The waiting output that no claim counts, without the one free reply.
  size_t UnclaimedOutput() const;
  void Settle();

  const std::shared_ptr<net::internal::MemoryAccount> account_;
  size_t input_ = 0;
  size_t output_ = 0;
  std::multiset<Loan> loans_;
  size_t lent_unclaimed_ = 0;
  size_t lent_claimed_ = 0;
  size_t growth_ = 0;
  size_t charged_ = 0;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_HOLDINGS_H_
