// What the epoll and io_uring back ends share: the clock, the wake-up, the non-blocking system call
// behind each request, and polls. Sharing these is what keeps their behaviour the same.

#ifndef WEFT_LOOP_INTERNAL_KERNEL_BACKEND_H_
#define WEFT_LOOP_INTERNAL_KERNEL_BACKEND_H_

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>
#include <tuple>

#include "weft/loop/backend.h"
#include "weft/loop/internal/epoll_set.h"
#include "weft/loop/unique_fd.h"

namespace weft::internal {

class KernelBackend : public Backend {
 public:
  Host& host() final { return Host::Kernel(); }
  Instant Now() final;
  void Wake() final;

 protected:
  // Tries the request without blocking. Errno{kPending} means: wait for the descriptor and repeat.
  // The common cases are inline, as every return that follows a system call is mispredicted.
  [[gnu::always_inline]] static IoResult Attempt(const IoRequest& request) {
    if (!IsSocketTransfer(request)) return AttemptOther(request);
    const auto [fd, data, size] = std::tuple(request.fd, request.data, request.size);
    return ResultOf(TEMP_FAILURE_RETRY(request.reads()
                                           ? recv(fd, data, size, MSG_DONTWAIT)
                                           : send(fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT)));
  }

  // The same for a request that has just been started.
  [[gnu::always_inline]] static IoResult AttemptFirst(const IoRequest& request) {
    if (request.kind == IoRequest::Kind::kAccept && NobodyWaits(request)) return Errno{kPending};
    return Attempt(request);
  }

  static bool IsSocketTransfer(const IoRequest& request) {
    return (request.kind == IoRequest::Kind::kRead || request.kind == IoRequest::Kind::kWrite) &&
           request.descriptor->kind() != Descriptor::Kind::kPipe;
  }

  // A loop with nothing else to do takes I/O in small batches, so that each connection's memory is
  // still in the cache when its callback runs. With other work or a timer due, it takes all it can.
  // Returns whether a batch that is full may end here.
  bool EndSmallBatch(Instant deadline) {
    if (deadline != Instant::Never() && deadline <= Now()) return false;
    PutOffTimers();
    return true;
  }

  // A busy loop makes a turn's small socket writes together, which keeps the kernel's code in the
  // cache. A quiet one makes each at once, which saves a turn.
  bool WritesLater(const IoRequest& request) const {
    return busy_ && !request.reads() && request.size <= 16384 && IsSocketTransfer(request);
  }
  bool busy() const { return busy_; }
  void NoteBatch(size_t events) { busy_ = events >= 4; }

  // Negative if it could not be made. Watched edge-triggered, so it never needs reading.
  int wake_fd() const { return wake_.get(); }

  // Negative `fd()` if it could not be made.
  const std::shared_ptr<EpollSet>& epoll() const { return epoll_; }

  // Starts a poll request. If it has to wait, its event's data is the operation's address.
  IoResult StartPoll(Operation& operation);
  void FinishPoll(Operation& operation, IoResult result);

 private:
  static IoResult AttemptOther(const IoRequest& request);
  static bool NobodyWaits(const IoRequest& accept);

  const std::shared_ptr<EpollSet> epoll_ = std::make_shared<EpollSet>();
  UniqueFd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  bool busy_ = false;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_KERNEL_BACKEND_H_
