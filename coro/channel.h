// A bounded queue between fibers, and Select over several.
//
//   weft::Channel<Job> jobs(64);
//   WEFT_RETURN_IF_ERROR(jobs.Send(std::move(job)));                   // Producers.
//
//   WEFT_ASSIGN_OR_RETURN(std::optional<Job> job, jobs.Receive());     // Consumers.
//   if (!job) return absl::OkStatus();                                 // Closed and empty.
//
// Values, senders and receivers all keep their order. A call that is cancelled has moved nothing:
// the sender still has its value, and the channel has lost none.
//
// Threads: any. Fibers and plain threads may wait; loop callbacks may try and close. Values are
// moved under a lock, so moving one must be quick and must not wait.
// Lifetime: it outlives every wait on it. The last waiter may destroy it as soon as it is woken.

#ifndef WEFT_CORO_CHANNEL_H_
#define WEFT_CORO_CHANNEL_H_

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/internal/sync/channel_core.h"
#include "weft/coro/status.h"

namespace weft {

enum class TryResult : uint8_t { kDone, kWouldWait, kClosed };

// What Select chooses among. Pass it straight from Sending or Receiving.
using ChannelOffer = internal::Offer;

template <typename T>
class Channel final : private internal::ChannelCore {
 public:
  // With a capacity of 0, a send waits for a receiver. The buffer grows as it is needed, and is
  // freed when a fiber has waited a second to receive.
  explicit Channel(size_t capacity = 0) : ChannelCore(capacity, sizeof(T), alignof(T)) {}
  ~Channel() { Clear(); }

  // Moves from `value` only on success. A closed channel gives FailedPrecondition, with EPIPE.
  absl::Status Send(T&& value) {
    ChannelOffer offer = Sending(value);
    return Complete(offer);
  }
  absl::Status Send(const T& value) { return Send(T(value)); }

  // Empty once the channel is closed and everything in it has been received.
  absl::StatusOr<std::optional<T>> Receive() {
    absl::StatusOr<std::optional<T>> value(std::in_place);
    ChannelOffer offer = Receiving(*value);
    if (absl::Status status = Complete(offer); !status.ok()) value = std::move(status);
    return value;
  }

  // Sends them in order, many for each taking of the lock, though others' values may come in
  // between. Those that were sent are removed, so after an error `values` has just the rest.
  absl::Status SendAll(std::vector<T>& values) {
    size_t sent = 0;
    absl::Status status;
    while (sent < values.size() && status.ok()) {
      ChannelOffer offer = Sending(values[sent]);
      auto next = [&] { offer.value = values.data() + ++sent; };
      auto fill = [&](void* slots, size_t count) noexcept {
        std::uninitialized_move_n(values.data() + sent, count, static_cast<T*>(slots));
        sent += count;
      };
      status = CompleteSome(offer, std::min(values.size() - sent, kMaxBatch), fill, next).status();
    }
    values.erase(values.begin(), values.begin() + sent);
    return status;
  }

  // Appends the values that are ready, up to `most` and no more than 256, or else waits for one.
  // Returns how many, which is 0 once the channel is closed and empty.
  absl::StatusOr<size_t> ReceiveSome(std::vector<T>& values, size_t most = SIZE_MAX) {
    WEFT_REQUIRE(most > 0, "ReceiveSome takes at least one value");
    most = std::min(most, kMaxBatch);
    // Now, since nothing may throw under the lock.
    if (values.capacity() - values.size() < most)
      values.reserve(values.size() + std::max(values.size(), most));
    Optional value;
    ChannelOffer offer = Receiving(value);
    auto empty = [&](void* slots, size_t count) noexcept {
      const std::span run(static_cast<T*>(slots), count);
      for (T& each : run) values.push_back(std::move(each));
      std::destroy(run.begin(), run.end());
    };
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): one has just been received.
    return CompleteSome(offer, most, empty, [&] { values.push_back(*std::move(value)); });
  }

  // These never wait or switch.
  [[nodiscard]] TryResult TrySend(T&& value) { return Try(Sending(value)); }
  [[nodiscard]] TryResult TrySend(const T& value) { return TrySend(T(value)); }
  [[nodiscard]] TryResult TryReceive(std::optional<T>& value) { return Try(Receiving(value)); }

  // For Select. The first moves from `value` if it is chosen. The second empties `value` now, and
  // if it is chosen sets it as Receive would.
  ChannelOffer Sending(T& value) {
    return {*this, static_cast<void*>(std::addressof(value)), true};
  }
  ChannelOffer Receiving(std::optional<T>& value) {
    value.reset();
    return {*this, &value, false};
  }

  // Close fails waiting and later sends. What is buffered can still be received.
  using ChannelCore::capacity;
  using ChannelCore::Close;
  using ChannelCore::closed;
  using ChannelCore::size;

 private:
  using Optional = std::optional<T>;

  static constexpr size_t kMaxBatch = 256;

  TryResult Try(ChannelOffer&& offer) {
    if (!TryComplete(offer)) return TryResult::kWouldWait;
    return offer.found_closed ? TryResult::kClosed : TryResult::kDone;
  }

  void MoveToSlot(void* value, void* slot) noexcept override {
    ::new (slot) T(std::move(*static_cast<T*>(value)));
  }
  void MoveToOptional(void* value, void* optional) noexcept override {
    static_cast<Optional*>(optional)->emplace(std::move(*static_cast<T*>(value)));
  }
  void MoveFromSlot(void* slot, void* optional) noexcept override {
    MoveToOptional(slot, optional);
    Destroy(slot);
  }
  void Destroy(void* slot) noexcept override { std::destroy_at(static_cast<T*>(slot)); }
};

// Waits until one of the offers can be completed, completes only that one, and returns its
// position. If several can, each is as likely. A closed channel is always ready: receiving leaves
// the optional empty, and sending makes Select fail. Cancelling completes none. For a time limit,
// use Timeout.
//
//   std::optional<Job> job;
//   WEFT_ASSIGN_OR_RETURN(size_t which, weft::Select(jobs.Receiving(job),
//   results.Sending(result)));
template <std::same_as<ChannelOffer>... Offers>
absl::StatusOr<size_t> Select(Offers&&... offers) {
  std::array<internal::ChannelCore*, sizeof...(offers)> scratch;
  std::array all{&offers...};
  return internal::ChannelCore::Select(all, scratch);
}

// As Select, but gives nothing instead of waiting.
template <std::same_as<ChannelOffer>... Offers>
absl::StatusOr<std::optional<size_t>> TrySelect(Offers&&... offers) {
  std::array<internal::ChannelCore*, sizeof...(offers)> scratch;
  std::array all{&offers...};
  return internal::ChannelCore::TrySelect(all, scratch);
}

}  // namespace weft

#endif  // WEFT_CORO_CHANNEL_H_
