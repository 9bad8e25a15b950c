// A request is tried at once, except that a busy loop's socket writes wait for the end of the turn.

#include "weft/loop/internal/epoll_backend.h"

#include <memory>
#include <utility>

#include "weft/loop/internal/epoll_waits.h"

namespace weft::internal {
namespace {

constexpr int kUntried = 1;  // The scratch number of a write that waits for the end of the turn.

class EpollBackend final : public EpollWaits {
 public:
  using EpollWaits::InitSet;

  std::string_view name() const override { return "epoll"; }

  IoResult Start(Operation& operation) override {
    const IoRequest& request = RequestOf(operation);
    if (request.kind == IoRequest::Kind::kPoll) return StartPoll(operation);
    const bool later = WritesLater(request) && !embedded_;
    ScratchOf(operation) = later ? kUntried : 0;
    if (!later) return TryOrWait(operation);
    writes_.PushBack(operation);
    return Errno{kPending};
  }

  void Cancel(Operation& operation) override {
    const bool untried =
        RequestOf(operation).kind != IoRequest::Kind::kPoll && ScratchOf(operation) == kUntried;
    if (!untried || !TryWrite(operation)) CancelWait(operation);
  }

  void Wait(Instant deadline) override {
    const bool wrote = TryWrites();
    if (deadline == Instant::Past() && waiting() == 0 && !embedded_) return NoteBatch(0);
    WaitInSet(deadline, !wrote);
  }

  void FinishAllReady() override {
    if (waiting() > 0) TakeAllEvents();
  }

  Result<int> PrepareForeignWait() override {
    embedded_ = true;
    TryWrites();
    return epoll().fd();
  }

 private:
  // Returns whether it finished.
  [[gnu::always_inline]] bool TryWrite(Operation& operation) {
    Unlink(operation);
    ScratchOf(operation) = 0;
    const IoResult result = TryOrWait(operation);
    if (result.error() != kPending) Finish(operation, result);
    return result.error() != kPending;
  }

  [[gnu::always_inline]] bool TryWrites() {
    bool any = false;
    while (Operation* write = writes_.front()) any = TryWrite(*write) || any;
    return any;
  }

  List<Operation> writes_;  // Not yet tried.
  bool embedded_ = false;
};

}  // namespace

Result<std::unique_ptr<Backend>> CreateEpollBackend() {
  auto backend = std::make_unique<EpollBackend>();
  if (const int error = backend->InitSet(); error != 0) return Errno{error};
  return std::unique_ptr<Backend>(std::move(backend));
}

}  // namespace weft::internal
