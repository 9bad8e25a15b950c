// A handler's share of ServeOptions::memory_budget, for what it holds on a client's behalf. Without
// one, many clients that each send most of a large message could take all there is. HTTP bodies
// that are read whole, and WebSocket messages, are claimed already.
//
//   weft::net::MemoryClaim claim;
//   while (!Whole(message)) {
//     WEFT_RETURN_IF_ERROR(claim.Grow(kPiece));
//     ...  // Reads up to kPiece more.
//   }
//
// The first 32 KiB of each claim are free, so small requests always get through. One claim at a
// time may go over the budget, so that large ones cannot block each other for good. The claims of
// one HTTP/2 connection count together, and must leave room for other clients.
//
// Threads: one fiber at a time, on any loop. Outside Serve there is no budget.

#ifndef WEFT_NET_MEMORY_CLAIM_H_
#define WEFT_NET_MEMORY_CLAIM_H_

#include <cstddef>
#include <memory>

#include "absl/status/status.h"

namespace weft::net {
namespace internal {
class MemoryAccount;
}

class MemoryClaim {
 public:
  MemoryClaim() = default;
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim() { Reset(); }

  // Ties it to the enclosing Serve now, for a fiber that has none to grow it later.
  void Attach();

  // Waits up to a second for room, and then gives ResourceExhausted. After that, or if it is
  // cancelled, the claim is as it was.
  absl::Status Grow(size_t more);
  // The same without the wait, for memory that the caller would hold while it waited.
  absl::Status TryGrow(size_t more);
  size_t size() const { return size_; }

  void Reset() {
    size_ = 0;
    if (taken_ > 0 || overdraws_) GiveBack();
  }

 private:
  // Grows the claim if there is room.
  bool Take(size_t more);
  void GiveBack();

  size_t size_ = 0;
  size_t taken_ = 0;
  bool overdraws_ = false;
  std::shared_ptr<internal::MemoryAccount> account_;
};

}  // namespace weft::net

#endif  // WEFT_NET_MEMORY_CLAIM_H_
