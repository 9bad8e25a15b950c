#include "weft/net/memory_claim.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/internal/memory_account.h"

namespace weft::net {
namespace {

constexpr size_t kFree = size_t{32} << 10;
constexpr absl::Duration kBetweenTries = absl::Milliseconds(10);
constexpr int kMaxTries = 100;

}  // namespace

void MemoryClaim::Attach() {
  if (auto account = internal::MemoryAccount::Current();
      account != nullptr && taken_ == 0 && !overdraws_)
    account_ = std::move(account);
}

absl::Status MemoryClaim::Grow(size_t more) {
  for (int tries = 0; !Take(more); ++tries) {
    if (tries == kMaxTries) return account_->Exhausted();
    WEFT_RETURN_IF_ERROR(Sleep(kBetweenTries));
  }
  return absl::OkStatus();
}

absl::Status MemoryClaim::TryGrow(size_t more) {
  return Take(more) ? absl::OkStatus() : account_->Exhausted();
}

bool MemoryClaim::Take(size_t more) {
  more = std::min(more, SIZE_MAX / 4 - std::min(size_, SIZE_MAX / 4));  // So that no sum overflows.
  const size_t wanted = size_ + more;
  if (wanted > kFree && account_ == nullptr) Attach();
  // What is overdrawn is not counted, or one huge claim would shut out all the rest.
  if (wanted > kFree && account_ != nullptr && !overdraws_) {
    if (account_->TryTake(wanted - taken_)) {
      taken_ = wanted;
    } else if (account_->TryOverdraw()) {
      overdraws_ = true;
    } else {
      return false;
    }
  }
  size_ = wanted;
  return true;
}

void MemoryClaim::GiveBack() {
  account_->GiveBack(std::exchange(taken_, 0));
  if (std::exchange(overdraws_, false)) account_->EndOverdraft();
}

}  // namespace weft::net
