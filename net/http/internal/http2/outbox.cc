#include "weft/net/http/internal/http2/outbox.h"

#include <string_view>

#include "absl/status/statusor.h"
#include "weft/coro/cancel.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"

namespace weft::http::internal {

absl::Status Outbox::Flush() {
  const uint64_t wanted = batches_ + (writing_ ? 1 : 0) + (has_work_ ? 1 : 0);
  while (batches_ < wanted) {
    WEFT_RETURN_IF_ERROR(failure_);
    WEFT_RETURN_IF_ERROR(flushed_.Wait("an HTTP/2 connection's output"));
  }
  return absl::OkStatus();
}

void Outbox::Fail(const absl::Status& why) {
  failure_.Update(why);
  flushed_.NotifyAll();
}

absl::Status Outbox::WriteBatch(Stream& socket, absl::Duration timeout) {
  if (!batch.empty()) {
    const Timeout limit(timeout);
    for (std::string_view rest = batch; !rest.empty();) {
      WEFT_ASSIGN_OR_RETURN(const size_t size, socket.WriteSome(rest));
      rest.remove_prefix(size);
      written_ += size;
    }
    ReturnBuffer(batch);
  }
  writing_ = false;
  ++batches_;
  flushed_.NotifyAll();
  return absl::OkStatus();
}

}  // namespace weft::http::internal
