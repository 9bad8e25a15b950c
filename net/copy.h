// Copies between streams, as a proxy does.
//
// Threads: fibers only.

#ifndef WEFT_NET_COPY_H_
#define WEFT_NET_COPY_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/stream.h"

namespace weft::net {

// Kept up to date as the copy goes, so they are right after an error too.
struct CopyCounts {
  uint64_t a_to_b = 0;
  uint64_t b_to_a = 0;
};

// Copies both ways until both have ended. The end of one way is passed on as a half-close, and the
// other goes on. An error, cancelling, or `idle_timeout` without a byte in either way aborts both
// streams, so that neither peer takes what it got for the whole. After a failed write,
// the other way goes on until it ends or is idle for ten seconds. The caller closes the streams.
// It takes one more fiber, and holds no buffers while the streams are idle.
absl::Status CopyBothWays(Stream& a, Stream& b,
                          absl::Duration idle_timeout = absl::InfiniteDuration(),
                          CopyCounts* counts = nullptr);

}  // namespace weft::net

#endif  // WEFT_NET_COPY_H_
