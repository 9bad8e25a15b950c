// The descriptor that another event loop polls: an epoll set of the back end's own and a timer.

#ifndef WEFT_LOOP_INTERNAL_EMBEDDING_H_
#define WEFT_LOOP_INTERNAL_EMBEDDING_H_

#include "weft/loop/instant.h"
#include "weft/loop/internal/alarm.h"
#include "weft/loop/internal/epoll_set.h"

namespace weft::internal {

class Embedding {
 public:
  int Init(int backend_fd) {
    if (set_.fd() < 0 || alarm_.fd() < 0) return errno;
    const int error = set_.Add(backend_fd, EPOLLIN, 0);
    return error != 0 ? error : set_.Add(alarm_.fd(), EPOLLIN, 0);
  }

  int fd() const { return set_.fd(); }
  void SetDeadline(Instant deadline) { alarm_.RingAt(deadline); }

 private:
  Alarm alarm_;
  EpollSet set_;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_EMBEDDING_H_
