#include "weft/coro/testing/memory_stream.h"

#include <array>
#include <cerrno>
#include <mutex>
#include <string>

#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"

namespace weft::testing {
namespace {

struct Direction {
  std::string bytes;
  bool write_closed = false;
  bool read_closed = false;
  bool reset = false;
  Waiter* reader = nullptr;
  Waiter* writer = nullptr;
};

struct Link {
  std::mutex mutex;  // Guards the directions.
  size_t capacity = 0;
  std::array<Direction, 2> directions;
};

void Notify(Waiter* waiter) {
  if (waiter != nullptr && waiter->Claim()) waiter->Wake();
}

class MemoryStream final : public Stream {
 public:
  MemoryStream(std::shared_ptr<Link> link, size_t side)
      : link_(std::move(link)), in_(link_->directions[side]), out_(link_->directions[1 - side]) {}
  ~MemoryStream() override { DoClose().IgnoreError(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  static absl::Status Error(int error, std::string_view call) {
    return ErrnoStatus(error, call, "memory stream");
  }

  static absl::Status Wait(Lock& lock, Waiter*& slot, const char* call) {
    Waiter waiter(call);
    slot = &waiter;
    lock.unlock();
    absl::Status status = waiter.Wait();
    lock.lock();
    slot = nullptr;
    return status;
  }

  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override {
    WEFT_RETURN_IF_ERROR(CheckCancelled());
    Lock lock(link_->mutex);
    while (in_.bytes.empty() && !in_.write_closed) {
      WEFT_RETURN_IF_ERROR(Wait(lock, in_.reader, "read"));
    }
    if (in_.bytes.empty() && in_.reset) return Error(ECONNRESET, "read");
    const size_t size = in_.bytes.copy(buffer.data(), buffer.size());
    in_.bytes.erase(0, size);
    Notify(in_.writer);
    return size;
  }

  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view>) override {
    WEFT_RETURN_IF_ERROR(CheckCancelled());
    Lock lock(link_->mutex);
    while (!out_.read_closed && !out_.write_closed && out_.bytes.size() == link_->capacity) {
      WEFT_RETURN_IF_ERROR(Wait(lock, out_.writer, "write"));
    }
    if (out_.read_closed || out_.write_closed) return Error(EPIPE, "write");
    first = first.substr(0, link_->capacity - out_.bytes.size());
    out_.bytes.append(first);
    Notify(out_.reader);
    return first.size();
  }

  absl::Status DoCloseWrite() override {
    const Lock lock(link_->mutex);
    out_.write_closed = true;
    Notify(out_.reader);
    return absl::OkStatus();
  }

  void DoAbort() override {
    const Lock lock(link_->mutex);
    out_.reset = !out_.write_closed;
  }

  absl::Status DoClose() override {
    const Lock lock(link_->mutex);
    in_.read_closed = out_.write_closed = true;
    Notify(in_.writer);
    Notify(out_.reader);
    return absl::OkStatus();
  }

  const std::shared_ptr<Link> link_;
  Direction& in_;
  Direction& out_;
};

}  // namespace

std::pair<std::unique_ptr<Stream>, std::unique_ptr<Stream>> MemoryStreamPair(size_t capacity) {
  WEFT_REQUIRE(capacity > 0, "a memory stream needs room for a byte");
  const auto link = std::make_shared<Link>();
  link->capacity = capacity;
  return {std::make_unique<MemoryStream>(link, 0), std::make_unique<MemoryStream>(link, 1)};
}

}  // namespace weft::testing
