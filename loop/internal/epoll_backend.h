// The epoll back end.

#ifndef WEFT_LOOP_INTERNAL_EPOLL_BACKEND_H_
#define WEFT_LOOP_INTERNAL_EPOLL_BACKEND_H_

#include <memory>

#include "weft/loop/backend.h"
#include "weft/loop/result.h"

namespace weft::internal {

Result<std::unique_ptr<Backend>> CreateEpollBackend();

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_EPOLL_BACKEND_H_
