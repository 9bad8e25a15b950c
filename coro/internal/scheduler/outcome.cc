#include "weft/coro/internal/scheduler/outcome.h"

#include "weft/coro/log.h"
#include "weft/coro/status.h"

namespace weft::internal {

void Outcome::Log() const {
  const absl::Status error = CatchExceptions([this] { return Outcome(*this).ReturnOrRethrow(); });
  CatchExceptions([&] {
    LogWarning("a fiber failed, and no caller will see it: " +
               error.ToString(absl::StatusToStringMode::kWithNoExtraData));
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace weft::internal
