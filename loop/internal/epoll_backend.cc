// A request is tried at once, except that a busy loop's socket writes wait for the end of the turn.
// A descriptor joins the epoll set, edge-triggered, the first time a request on it has to wait, and
// stays until it is closed or used on another loop.
//
// Wait consumes a whole batch of events before any callback runs, so an event can never reach a
// newer descriptor with the same number.

#include "weft/loop/internal/epoll_backend.h"

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "weft/loop/internal/alarm.h"
#include "weft/loop/internal/kernel_backend.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {
namespace {

// An event's data is one of these two, an odd number made from a descriptor's, or the address of
// a poll operation.
constexpr uint64_t kWakeEvent = 0;
constexpr uint64_t kAlarmEvent = 2;

constexpr int kUntried = 1;  // The scratch number of a write that waits for the end of the turn.
constexpr size_t kSmallBatch = 64;

class EpollBackend final : public KernelBackend {
 public:
  int Init() {
    if (wake_fd() < 0 || alarm_.fd() < 0 || epoll()->fd() < 0) return errno;
    const int error = epoll()->Add(wake_fd(), EPOLLIN | EPOLLET, kWakeEvent);
    return error != 0 ? error : epoll()->Add(alarm_.fd(), EPOLLIN | EPOLLET, kAlarmEvent);
  }

  std::string_view name() const override { return "epoll"; }

  IoResult Start(Operation& operation) override {
    const IoRequest& request = RequestOf(operation);
    if (request.kind == IoRequest::Kind::kPoll) {
      const IoResult result = StartPoll(operation);
      if (result.error() == kPending) ++waiting_;
      return result;
    }
    const bool later = WritesLater(request) && !embedded_;
    ScratchOf(operation) = later ? kUntried : 0;
    if (!later) return Begin(operation);
    writes_.PushBack(operation);
    return Errno{kPending};
  }

  void Cancel(Operation& operation) override {
    if (RequestOf(operation).kind == IoRequest::Kind::kPoll) {
      --waiting_;
      return FinishPoll(operation, Errno{ECANCELED});
    }
    if (ScratchOf(operation) == kUntried && TryWrite(operation)) return;
    FinishWaiter(WaiterFor(RequestOf(operation)), Errno{ECANCELED});
  }

  void Wait(Instant deadline) override {
    const bool wrote = TryWrites();
    const absl::Span<epoll_event> all = absl::MakeSpan(events_);
    const bool small = deadline != Instant::Past();
    if (!small && waiting_ == 0 && !embedded_) return NoteBatch(0);
    if (small && !wrote) alarm_.RingBy(deadline);
    const auto ready = epoll()->Wait(small ? all.first(kSmallBatch) : all, small && !wrote);
    NoteBatch(ready.size());
    Handle(ready);
    if (small && ready.size() == kSmallBatch && !EndSmallBatch(deadline))
      Handle(epoll()->Wait(all, false));
  }

  Result<int> PrepareForeignWait() override {
    embedded_ = true;
    TryWrites();
    return epoll()->fd();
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

  [[gnu::always_inline]] IoResult Begin(Operation& operation) {
    const IoRequest& request = RequestOf(operation);
    std::shared_ptr<Registry>& registry = RegistryOf(*request.descriptor);
    if (registry == epoll()) {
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
      registry = epoll();
    }
    WaiterFor(request) = &operation;
    ++waiting_;
    return Errno{kPending};
  }

  // Returns whether it finished.
  [[gnu::always_inline]] bool TryWrite(Operation& operation) {
    Unlink(operation);
    ScratchOf(operation) = 0;
    const IoResult result = Begin(operation);
    if (result.error() != kPending) Finish(operation, result);
    return result.error() != kPending;
  }

  [[gnu::always_inline]] bool TryWrites() {
    bool any = false;
    while (Operation* write = writes_.front()) any = TryWrite(*write) || any;
    return any;
  }

  void Handle(absl::Span<const epoll_event> ready) {
    for (size_t i = 0; i < ready.size(); ++i) {
      if (i + 2 < ready.size()) PrefetchReaders(ready[i + 1], ready[i + 2]);
      const epoll_event& event = ready[i];
      const uint64_t data = event.data.u64;
      if (data % 2 == 1) {
        OnReady(slots_[data / 2], event.events);
      } else if (data == kAlarmEvent) {
        alarm_.Rang();
      } else if (data != kWakeEvent) {
        --waiting_;
        FinishPoll(*static_cast<Operation*>(event.data.ptr), size_t{event.events});
      }
    }
  }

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
    return epoll()->Add(fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI | EPOLLET, index * 2 + 1);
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

  List<Operation> writes_;  // Not yet tried.
  Alarm alarm_;
  // By descriptor number. Only this thread touches them, so descriptors can close anywhere.
  std::vector<Slot> slots_;
  size_t waiting_ = 0;
  bool embedded_ = false;
  std::array<epoll_event, 1024> events_;
};

}  // namespace

Result<std::unique_ptr<Backend>> CreateEpollBackend() {
  auto backend = std::make_unique<EpollBackend>();
  if (const int error = backend->Init(); error != 0) return Errno{error};
  return std::unique_ptr<Backend>(std::move(backend));
}

}  // namespace weft::internal
