// Operations that wait in the loop's epoll set: all of the epoll back end's, and those that the
// io_uring back end keeps out of the ring.
//
// A descriptor joins the set, edge-triggered, the first time a request on it has to wait, and stays
// until it is closed or joins another loop's. A whole batch of events is consumed before any
// callback runs, so an event can never reach a newer descriptor with the same number.

#ifndef WEFT_LOOP_INTERNAL_EPOLL_WAITS_H_
#define WEFT_LOOP_INTERNAL_EPOLL_WAITS_H_

#include <fcntl.h>
#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "weft/loop/internal/epoll_set.h"
#include "weft/loop/internal/kernel_backend.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {

class EpollWaits : public KernelBackend {
 protected:
  // An event's data is one of these two, an odd number made from a descriptor's, or the address of
  // a poll operation.
  static constexpr uint64_t kWakeEvent = 0;
  static constexpr uint64_t kAlarmEvent = 2;

  static constexpr size_t kLargestBatch = 1024;

  // Negative `fd()` if it could not be made.
  EpollSet& epoll() const { return *epoll_; }
  size_t waiting() const { return waiting_; }

  // Tries a request, unless the set shows that it would have to wait, and otherwise makes it wait.
  [[gnu::always_inline]] IoResult TryOrWait(Operation& operation) {
    const IoRequest& request = RequestOf(operation);
    std::shared_ptr<Registry>& registry = RegistryOf(*request.descriptor);
    if (registry == epoll_) {
      Slot& slot = slots_[request.fd];
      if (!request.reads() || !slot.drained) {
        const IoResult result = Note(slot, request, AttemptFirst(request));
        if (result.error() != kPending) return result;
      }
    } else {
      if (const auto old = std::move(registry)) old->Remove(request.fd);
      const IoResult result = AttemptFirst(request);
      if (result.error() != kPending) return result;
      if (const int error = Register(request.fd); error != 0) return Errno{error};
      registry = epoll_;
    }
    WaiterFor(request) = &operation;
    ++waiting_;
    return Errno{kPending};
  }

  // Each poll registers a duplicate. That gives it an entry of its own, which it can still remove
  // if the owner closes the original.
  IoResult StartPoll(Operation& operation) {
    const IoRequest& request = RequestOf(operation);
    const IoResult result = Attempt(request);
    if (result.error() != kPending) return result;
    UniqueFd copy(request.fd_is_private ? -1 : fcntl(request.fd, F_DUPFD_CLOEXEC, 0));
    if (!copy && !request.fd_is_private) return Errno{};
    const int error = epoll_->Add(copy ? copy.get() : request.fd, request.size,
                                  reinterpret_cast<uintptr_t>(&operation));
    if (error != 0) return Errno{error};
    ScratchOf(operation) = copy.Release();
    ++waiting_;
    return result;
  }

  // For an operation that either of the two above has left pending.
  void CancelWait(Operation& operation) {
    const IoRequest& request = RequestOf(operation);
    if (request.kind == IoRequest::Kind::kPoll) return FinishPoll(operation, Errno{ECANCELED});
    FinishWaiter(WaiterFor(request), Errno{ECANCELED});
  }

  // Takes up to `most` events, finishes the operations that they allow, and returns their number.
  size_t TakeEvents(size_t most, bool sleep) {
    const auto ready = epoll_->Wait(absl::MakeSpan(events_).first(most), sleep);
    for (size_t i = 0; i < ready.size(); ++i) {
      if (i + 2 < ready.size()) PrefetchReaders(ready[i + 1], ready[i + 2]);
      const epoll_event& event = ready[i];
      const uint64_t data = event.data.u64;
      if (data % 2 == 1) {
        OnReady(slots_[data / 2], event.events);
      } else if (data == kAlarmEvent) {
        OnAlarm();
      } else if (data != kWakeEvent) {
        FinishPoll(*static_cast<Operation*>(event.data.ptr), size_t{event.events});
      }
    }
    return ready.size();
  }

  // The kernel gives events oldest first. So after one for each entry of the set, those that are
  // left came during this call, and a flood cannot keep it from returning.
  void TakeAllEvents() {
    size_t rounds = (slots_.size() + waiting_) / kLargestBatch + 2;
    while (TakeEvents(kLargestBatch, false) == kLargestBatch && --rounds > 0) {
    }
  }

 private:
  struct Slot {
    Operation* reader = nullptr;
    Operation* writer = nullptr;
    // Nothing can be read until the next event.
    bool drained = false;
    // A FIN, an error or urgent data has been seen, so a short read no longer proves `drained`.
    bool irregular = false;
  };

  virtual void OnAlarm() {}

  // An operation must have arrived before what it points to can be asked for.
  void PrefetchReaders(const epoll_event& next, const epoll_event& after) {
    auto reader = [this](const epoll_event& event) {
      return event.data.u64 % 2 == 1 ? slots_[event.data.u64 / 2].reader : nullptr;
    };
    if (const Operation* operation = reader(after)) Prefetch(operation, 0, sizeof(Operation) + 63);
    if (const Operation* operation = reader(next)) {
      Prefetch(RequestOf(*operation).descriptor, 0, 1);
      Prefetch(RequestOf(*operation).data, 0, 256);
    }
  }

  Operation*& WaiterFor(const IoRequest& request) {
    Slot& slot = slots_[request.fd];
    return request.reads() ? slot.reader : slot.writer;
  }

  int Register(int fd) {
    const auto index = static_cast<size_t>(fd);
    if (index >= slots_.size()) slots_.resize(index + 1);
    slots_[index] = {};
    return epoll_->Add(fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI | EPOLLET, index * 2 + 1);
  }

  [[gnu::always_inline]] static IoResult Note(Slot& slot, const IoRequest& request,
                                              IoResult result) {
    if (!request.reads()) return result;
    // Only TCP promises that a short read emptied the queue, which saves a read that would fail.
    slot.drained =
        result.error() == kPending ||
        (request.kind == IoRequest::Kind::kRead && !slot.irregular && result.ok() && *result > 0 &&
         *result < request.size && request.descriptor->kind() == Descriptor::Kind::kTcp);
    return result;
  }

  void OnReady(Slot& slot, uint32_t events) {
    if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI)) != 0) slot.irregular = true;
    if ((events & ~EPOLLOUT) != 0) {
      slot.drained = false;
      Retry(slot, slot.reader);
    }
    if ((events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0) Retry(slot, slot.writer);
  }

  [[gnu::always_inline]] void Retry(Slot& slot, Operation*& waiter) {
    if (waiter == nullptr) return;
    const IoRequest& request = RequestOf(*waiter);
    const IoResult result = Note(slot, request, Attempt(request));
    if (result.error() != kPending) FinishWaiter(waiter, result);
  }

  void FinishWaiter(Operation*& waiter, IoResult result) {
    --waiting_;
    Finish(*std::exchange(waiter, nullptr), result);
  }

  void FinishPoll(Operation& operation, IoResult result) {
    const UniqueFd copy(ScratchOf(operation));
    epoll_->Remove(copy ? copy.get() : RequestOf(operation).fd);
    --waiting_;
    Finish(operation, result);
  }

  const std::shared_ptr<EpollSet> epoll_ = std::make_shared<EpollSet>();
  // By descriptor number. Only this thread touches them, so descriptors can close anywhere.
  std::vector<Slot> slots_;
  size_t waiting_ = 0;
  std::array<epoll_event, kLargestBatch> events_;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_EPOLL_WAITS_H_
