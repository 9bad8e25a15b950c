#include "weft/net/memory_claim.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/internal/server.h"

namespace weft::net {
namespace {

constexpr size_t kFree = size_t{32} << 10;
constexpr absl::Duration kBetweenTries = absl::Milliseconds(10);
constexpr int kMaxTries = 100;

}  // namespace

void MemoryClaim::Attach() {
  if (const internal::Served* own = internal::served.Get()) server_ = own->server;
}

absl::Status MemoryClaim::Grow(size_t more) {
  more = std::min(more, SIZE_MAX / 4 - std::min(size_, SIZE_MAX / 4));  // So that no sum overflows.
  const bool free = size_ + more <= kFree;
  if (!free && server_ == nullptr) Attach();
  for (int tries = 0; !free && server_ != nullptr && !TryTake(size_ + more - taken_); ++tries) {
    if (tries == kMaxTries) {
      return WithErrno(
          absl::ResourceExhaustedError(absl::StrCat("the server's memory_budget of ",
                                                    server_->memory_budget, " bytes is used up")),
          ENOMEM);
    }
    WEFT_RETURN_IF_ERROR(Sleep(kBetweenTries));
  }
  size_ += more;
  return absl::OkStatus();
}

// What is overdrawn is not counted, or one huge claim would shut out all the rest.
bool MemoryClaim::TryTake(size_t more) {
  if (overdraws_) return true;
  size_t claimed = server_->memory_claimed;
  while (more <= server_->memory_budget - claimed) {
    if (server_->memory_claimed.compare_exchange_weak(claimed, claimed + more))
      return taken_ += more, true;
  }
  return overdraws_ = !server_->memory_overdrawn.exchange(true);
}

void MemoryClaim::GiveBack() {
  server_->memory_claimed -= std::exchange(taken_, 0);
  if (std::exchange(overdraws_, false)) server_->memory_overdrawn = false;
}

}  // namespace weft::net
