// The io_uring back end.

#ifndef WEFT_LOOP_INTERNAL_URING_BACKEND_H_
#define WEFT_LOOP_INTERNAL_URING_BACKEND_H_

#include <memory>

#include "weft/loop/backend.h"
#include "weft/loop/result.h"

namespace weft::internal {

// Fails unless a real operation has gone through the ring.
Result<std::unique_ptr<Backend>> CreateUringBackend(unsigned entries);

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_URING_BACKEND_H_
