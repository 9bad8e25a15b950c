// What the epoll and io_uring back ends share: the clock, the wake-up, and the non-blocking system
// call behind each request. Sharing these is what keeps their behaviour the same.

#ifndef WEFT_LOOP_INTERNAL_KERNEL_BACKEND_H_
#define WEFT_LOOP_INTERNAL_KERNEL_BACKEND_H_

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <tuple>

#include "absl/base/config.h"
#include "weft/loop/backend.h"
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
    const int flags = request.reads() ? MSG_DONTWAIT : MSG_NOSIGNAL | MSG_DONTWAIT;
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
    return ResultOf(TEMP_FAILURE_RETRY(request.reads() ? recv(fd, data, size, flags)
                                                       : send(fd, data, size, flags)));
#else
    // In a process with threads, glibc's wrappers spend two atomic steps on pthread_cancel.
    return ResultOf(TEMP_FAILURE_RETRY(syscall(request.reads() ? SYS_recvfrom : SYS_sendto, fd,
                                               data, size, flags, nullptr, nullptr)));
#endif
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
  // Call this after a full small batch: ready I/O may remain, so timers wait for the next turn,
  // unless one is due already.
  void EndSmallBatch(Instant deadline) {
    if (deadline == Instant::Never() || deadline > Now()) PutOffTimers();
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

 private:
  static IoResult AttemptOther(const IoRequest& request);
  static bool NobodyWaits(const IoRequest& accept);

  UniqueFd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  bool busy_ = false;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_KERNEL_BACKEND_H_
