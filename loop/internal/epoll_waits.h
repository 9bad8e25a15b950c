// Operations that wait in the loop's epoll set: all of the epoll back end's, and those that the
// io_uring back end keeps out of the ring.
//
// A descriptor joins the set, edge-triggered, the first time a request on it has to wait, and stays
// until it is closed or joins another loop's. A whole batch of events is consumed before any
// callback runs, so an event can never reach a newer descriptor with the same number.
//
// A poll arms a one-shot entry, which is never removed: the descriptor's owner may have closed it
// by then. The next poll on that number arms the entry again, so a wait is one system call.

#ifndef WEFT_LOOP_INTERNAL_EPOLL_WAITS_H_
#define WEFT_LOOP_INTERNAL_EPOLL_WAITS_H_

#include <fcntl.h>
#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "weft/loop/internal/alarm.h"
#include "weft/loop/internal/epoll_set.h"
#include "weft/loop/internal/kernel_backend.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {

class EpollWaits : public KernelBackend {
 protected:
  // Returns 0 or an errno.
  int InitSet() {
    if (wake_fd() < 0 || alarm_.fd() < 0 || epoll_->fd() < 0) return errno;
    const int error = epoll_->Add(wake_fd(), EPOLLIN | EPOLLET, kWakeEvent);
    return error != 0 ? error : epoll_->Add(alarm_.fd(), EPOLLIN | EPOLLET, kAlarmEvent);
  }

  // Backend::Wait for the set alone. Returns the number of events.
  [[gnu::always_inline]] size_t WaitInSet(Instant deadline, bool may_sleep) {
    const bool small = deadline != Instant::Past();
    if (small && may_sleep) alarm_.RingBy(deadline);
    const size_t count = TakeEvents(small ? kSmallBatch : kLargestBatch, small && may_sleep);
    NoteBatch(count);
    if (small && count == kSmallBatch) EndSmallBatch(deadline);
    return count;
  }

  EpollSet& epoll() const { return *epoll_; }
  size_t waiting() const { return waiting_; }
  bool HasWriter(size_t fd) const { return fd < slots_.size() && slots_[fd].writer != nullptr; }

  // Returns false for want of memory.
  bool MakeSlot(size_t fd) {
    try {
      if (fd >= slots_.size()) slots_.resize(fd + 1);
    } catch (const std::bad_alloc&) {
      return false;
    }
    return true;
  }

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
      if (const int error = Register(request); error != 0) return Errno{error};
      registry = epoll_;
    }
    if (!request.reads() && !slots_[request.fd].has_waited_to_write) {
      const int error =
          epoll_->Modify(request.fd, kInputEvents | EPOLLOUT, request.fd * uint64_t{2} + 1);
      if (error != 0) return Errno{error};
      slots_[request.fd].has_waited_to_write = true;
    }
    WaiterFor(request) = &operation;
    ++waiting_;
    return Errno{kPending};
  }

  IoResult StartPoll(Operation& operation) {
    if (!ArmOneShot(operation)) {
      const IoResult result = Attempt(RequestOf(operation));
      if (result.error() != kPending) return result;
      if (const int error = PollDuplicate(operation); error != 0) return Errno{error};
    }
    ++waiting_;
    return Errno{kPending};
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
        alarm_.Rang();
      } else if (data % 4 == 2) {
        OnOneShot(data, event.events);
      } else if (data != kWakeEvent) {
        FinishPoll(*static_cast<Operation*>(event.data.ptr), size_t{event.events});
      }
    }
    return ready.size();
  }

  // The kernel gives events oldest first. So after one for each entry of the set, those that are
  // left came during this call, and a flood cannot keep it from returning.
  size_t TakeAllEvents() {
    size_t rounds = (slots_.size() + one_shots_.size() + waiting_) / kLargestBatch + 2;
    for (size_t all = 0;;) {
      const size_t count = TakeEvents(kLargestBatch, false);
      all += count;
      if (count < kLargestBatch || --rounds == 0) return all;
    }
  }

 private:
  // An event's data is one of these two, an odd number made from a descriptor's, the address of
  // a poll operation, or a one-shot entry's tag, which is 2 more than a multiple of 4.
  static constexpr uint64_t kWakeEvent = 0;
  static constexpr uint64_t kAlarmEvent = 2;

  static constexpr uint32_t kInputEvents = EPOLLIN | EPOLLRDHUP | EPOLLPRI | EPOLLET;
  static constexpr size_t kSmallBatch = 64;
  static constexpr size_t kLargestBatch = 1024;

  struct Slot {
    Operation* reader = nullptr;
    Operation* writer = nullptr;
    // Nothing can be read until the next event.
    bool drained = false;
    // A FIN, an error or urgent data has been seen, so a short read no longer proves `drained`.
    bool irregular = false;
    // Until then EPOLLOUT is not asked for, as it would cost each new connection a turn.
    bool has_waited_to_write = false;
  };

  struct OneShot {
    Operation* poll = nullptr;
    uint64_t tag =
        0;  // The number, under a count that tells a cancelled poll's event from this one's.
    bool in_set = false;
  };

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

  int Register(const IoRequest& request) {
    const auto index = static_cast<size_t>(request.fd);
    if (!MakeSlot(index)) return ENOMEM;
    slots_[index] = {.has_waited_to_write = !request.reads()};
    return Join(request.fd, request.reads() ? kInputEvents : kInputEvents | EPOLLOUT,
                index * 2 + 1);
  }

  // Adds an entry, in place of any one-shot entry for the same descriptor.
  int Join(int fd, uint32_t events, uint64_t data) {
    const int error = epoll_->Add(fd, events, data);
    const auto found = one_shots_.find(fd);
    if (found == one_shots_.end()) return error;
    found->second.in_set = false;
    if (error != EEXIST) return error;
    if (Operation* const displaced = std::exchange(found->second.poll, nullptr)) {
      if (const int failure = PollDuplicate(*displaced); failure != 0) {
        --waiting_;
        Finish(*displaced, Errno{failure});
      }
    }
    return epoll_->Modify(fd, events, data);
  }

  // Fails if the number has an entry that is in use, or is not one that epoll takes.
  bool ArmOneShot(Operation& operation) {
    const IoRequest& request = RequestOf(operation);
    if (request.fd < 0) return false;
    OneShot* entry = nullptr;
    try {
      entry = &one_shots_[request.fd];
    } catch (const std::bad_alloc&) {
      return false;
    }
    if (entry->poll != nullptr) return false;
    entry->tag = ((entry->tag >> 34) + 1) << 34 | uint64_t{1} << 33 | request.fd * uint64_t{4} | 2;
    const uint32_t events = request.size | EPOLLONESHOT;
    entry->in_set = (entry->in_set && epoll_->Modify(request.fd, events, entry->tag) == 0) ||
                    epoll_->Add(request.fd, events, entry->tag) == 0;
    if (!entry->in_set) return false;
    entry->poll = &operation;
    ScratchOf(operation) = -1;
    return true;
  }

  // A duplicate has an entry of its own, which can still be removed if the original is closed.
  int PollDuplicate(Operation& operation) {
    const IoRequest& request = RequestOf(operation);
    UniqueFd copy(fcntl(request.fd, F_DUPFD_CLOEXEC, 0));
    if (!copy) return errno;
    const int error = Join(copy.get(), request.size, reinterpret_cast<uintptr_t>(&operation));
    if (error == 0) ScratchOf(operation) = copy.Release();
    return error;
  }

  void OnOneShot(uint64_t tag, uint32_t events) {
    const OneShot& entry = one_shots_.at(static_cast<int>(tag / 4 % (uint64_t{1} << 31)));
    if (entry.tag == tag && entry.poll != nullptr) FinishPoll(*entry.poll, size_t{events});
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
    if (const UniqueFd copy(ScratchOf(operation)); copy) {
      epoll_->Remove(copy.get());
    } else {
      one_shots_.at(RequestOf(operation).fd).poll = nullptr;
    }
    --waiting_;
    Finish(operation, result);
  }

  const std::shared_ptr<EpollSet> epoll_ = std::make_shared<EpollSet>();
  // By descriptor number. Only this thread touches them, so descriptors can close anywhere.
  std::vector<Slot> slots_;
  std::unordered_map<int, OneShot> one_shots_;
  size_t waiting_ = 0;
  Alarm alarm_;
  std::array<epoll_event, kLargestBatch> events_;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_EPOLL_WAITS_H_
