// An epoll descriptor.

#ifndef WEFT_LOOP_INTERNAL_EPOLL_SET_H_
#define WEFT_LOOP_INTERNAL_EPOLL_SET_H_

#include <sys/epoll.h>

#include <cstdint>

#include "absl/types/span.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/result.h"
#include "weft/loop/support/origin.h"
#include "weft/loop/unique_fd.h"

namespace weft::internal {

class EpollSet final : public Registry {
 public:
  // Negative if it could not be made.
  int fd() const { return fd_.get(); }

  int Add(int fd, uint32_t events, uint64_t data) {
    return Control(EPOLL_CTL_ADD, fd, {.events = events, .data = {.u64 = data}});
  }
  int Modify(int fd, uint32_t events, uint64_t data) {
    return Control(EPOLL_CTL_MOD, fd, {.events = events, .data = {.u64 = data}});
  }

  // Closing alone would leave the entry behind if the descriptor was duplicated or inherited.
  void Remove(int fd) override {
    if (!origin_.forked()) epoll_ctl(fd_.get(), EPOLL_CTL_DEL, fd, nullptr);
  }

  // Returns the part of `events` that it filled.
  absl::Span<const epoll_event> Wait(absl::Span<epoll_event> events, bool sleep) {
    const int count =
        epoll_wait(fd(), events.data(), static_cast<int>(events.size()), sleep ? -1 : 0);
    WEFT_REQUIRE(count >= 0 || errno == EINTR, "something closed the loop's epoll descriptor");
    return events.first(count < 0 ? 0 : count);
  }

 private:
  int Control(int action, int fd, epoll_event event) {
    return ErrorOf(epoll_ctl(fd_.get(), action, fd, &event));
  }

  const support::Origin origin_;
  UniqueFd fd_{epoll_create1(EPOLL_CLOEXEC)};
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_EPOLL_SET_H_
