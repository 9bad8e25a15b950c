// Mistakes that real stores have made. Each passes a plain test, and kv_test.cc shows that a
// simulation finds it. A store of your own would have no such switch.

#ifndef WEFT_TOOLS_EXAMPLES_KV_BUGS_H_
#define WEFT_TOOLS_EXAMPLES_KV_BUGS_H_

#include <cstdint>

namespace kv {

enum class Bug : uint8_t {
  kNone,
  kAcknowledgeEarly,
  kNoDirectorySync,
  kRenameBeforeSync,
  kTrustTornTail,
  kRetryFailedSync,
  kRepeatOnRetry,
};

}  // namespace kv

#endif  // WEFT_TOOLS_EXAMPLES_KV_BUGS_H_
