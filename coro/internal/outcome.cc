#include "weft/coro/internal/outcome.h"

#include "absl/log/absl_log.h"
#include "weft/coro/status.h"

namespace weft::internal {

void Outcome::Log() const {
  const absl::Status error = CatchExceptions([this] { return Outcome(*this).ReturnOrRethrow(); });
  ABSL_LOG(WARNING) << "a fiber failed, and no caller will see it: "
                    << EscapeForLog(error.ToString(absl::StatusToStringMode::kWithNoExtraData));
}

}  // namespace weft::internal
