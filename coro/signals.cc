#include "weft/coro/signals.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"

namespace weft {

Signals::~Signals() {
  WEFT_REQUIRE(waiter_ == nullptr, "Signals cannot be destroyed during a wait");
}

absl::Status Signals::Watch(absl::Span<const int> signals) {
  if (watcher_.active())
    return FromDependency(absl::FailedPreconditionError("Watch takes all its signals in one call"));
  loop_ = &CurrentLoop();
  const int error = watcher_.Start(*loop_, signals, [this](int signal) {
    if (std::ranges::find(arrived_, signal) == arrived_.end()) arrived_.push_back(signal);
    if (waiter_ != nullptr && waiter_->Claim()) waiter_->Wake();
  });
  return ErrnoStatus(error, "watch signals", absl::StrJoin(signals, ", "));
}

absl::StatusOr<int> Signals::Next() {
  WEFT_RETURN_IF_ERROR(BeginWait());
  WEFT_REQUIRE(loop_ == &CurrentLoop() && waiter_ == nullptr,
               "one fiber at a time waits for signals, on the loop that called Watch");
  if (arrived_.empty()) {
    Waiter waiter("signal");
    waiter_ = &waiter;
    const absl::Status status = waiter.Wait();
    waiter_ = nullptr;
    WEFT_RETURN_IF_ERROR(status);
  }
  const int signal = arrived_.front();
  arrived_.erase(arrived_.begin());
  return signal;
}

}  // namespace weft
