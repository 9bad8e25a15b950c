#include "weft/net/http/internal/http2/holdings.h"

#include <algorithm>

namespace weft::http::internal {
namespace {

size_t Beyond(size_t size, size_t allowance) { return size - std::min(size, allowance); }

}  // namespace

void Holdings::Add(Loan loan) {
  loans_.insert(loan);
  (loan.claimed ? lent_claimed_ : lent_unclaimed_) += loan.size;
  Settle();
}

void Holdings::Remove(Loan loan) {
  loans_.erase(loans_.find(loan));
  (loan.claimed ? lent_claimed_ : lent_unclaimed_) -= loan.size;
  Settle();
}

size_t Holdings::GrowWindows(size_t wanted) {
  size_t size = std::min(wanted, kMaxGrowth - growth_);
  if (account_ != nullptr) size = account_->Promise(size);
  growth_ += size;
  return size;
}

void Holdings::ShrinkWindows(size_t size) {
  growth_ -= size;
  if (account_ != nullptr) account_->EndPromise(size);
}

bool Holdings::windows_are_scarce() const {
  return growth_ > kMaxGrowth / 2 || (account_ != nullptr && account_->promises_are_scarce());
}

// Waiting output also lessens what is free, so one connection alone meets this limit at half of the
// budget. Its account allows three quarters, which leaves room for the handlers that are running.
bool Holdings::WaitingOutputExceedsFree() const {
  if (account_ == nullptr) return false;
  const size_t largest = loans_.empty() ? 0 : loans_.rbegin()->size;
  const size_t waiting = output_ + lent_unclaimed_ + lent_claimed_ - largest;
  return Beyond(waiting, kFreeOutput) > account_->free();
}

absl::Status Holdings::CheckRoomForLoan(size_t size) const {
  // A connection's largest loan is free, so the charge grows by the smaller of that and the new
  // one.
  const size_t more = loans_.empty() ? 0 : std::min(size, loans_.rbegin()->size);
  if (more == 0 || UnclaimedOutput() + more <= kFreeOutput || HasRoomFor(more))
    return absl::OkStatus();
  return account_->Exhausted();
}

size_t Holdings::UnclaimedOutput() const {
  const bool has_free_loan = !loans_.empty() && !loans_.rbegin()->claimed;
  return output_ + lent_unclaimed_ - (has_free_loan ? loans_.rbegin()->size : 0);
}

void Holdings::Settle() {
  if (account_ == nullptr) return;
  // Charging in steps spares small changes an atomic operation.
  constexpr size_t kStep = size_t{64} << 10;
  const size_t exact = Beyond(input_, kFreeInput) + Beyond(UnclaimedOutput(), kFreeOutput);
  const size_t due = (exact + kStep - 1) / kStep * kStep;
  if (due > charged_) account_->Force(due - charged_);
  if (due < charged_) account_->GiveBack(charged_ - due);
  charged_ = due;
}

}  // namespace weft::http::internal
