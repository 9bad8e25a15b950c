// Guarded stacks, pooled in slabs. They need no loop.
//
// Every stack has an inaccessible guard below it, and takes memory only for the pages it touches.
// From Linux 6.13 guards cost no mappings. Before that each stack costs two, so vm.max_map_count
// limits a process to about 30,000 stacks by default.

#ifndef WEFT_CORO_STACK_H_
#define WEFT_CORO_STACK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "weft/queue/list.h"

namespace weft {

inline constexpr size_t kDefaultStackSize = size_t{256} << 10;
inline constexpr size_t kMinStackSize = size_t{16} << 10;
inline constexpr size_t kMaxStackSize = size_t{1} << 30;
inline constexpr size_t kStackGuardSize = size_t{64} << 10;

struct StackSlab;

struct Stack {
  std::span<char> memory;
  StackSlab* slab = nullptr;
};

// Gives back the pages of a stack that lie below `stack_pointer`, and nobody is running on.
void ReleasePagesBelow(const Stack& stack, const void* stack_pointer);

// Threads: any. A stack may be released on another thread than acquired it.
// Lifetime: every stack is released before the pool is destroyed.
class StackPool {
 public:
  // The size that a request for `size` is given: at least the minimum, in whole pages.
  static size_t RoundUp(size_t size);

  StackPool();
  ~StackPool();

  absl::StatusOr<Stack> Acquire(size_t size);
  // Up to 1,024 stacks are kept ready. The memory of any more goes back to the system.
  void Release(Stack stack) { Release({&stack, 1}); }
  void Release(std::span<const Stack> stacks);
  // Fills the start of `into` with stacks that are ready, and returns how many. `size` is rounded
  // up.
  size_t AcquireReady(size_t size, std::span<Stack> into);
  // Lifts that limit, for an owner that calls TrimUnused.
  void KeepAllReady();
  // Gives back those too. After a burst they lie all over, and each holds its slab's page tables.
  void Trim();
  // Gives back some that have lain unused for a second or two, and returns whether more have. Call
  // it about once a second, with a monotonic time.
  bool TrimUnused(int64_t now_nanos);
  size_t ready() const;

 private:
  friend struct StackSlab;
  struct Warm : ListNode<> {
    StackSlab* slab = nullptr;
    uint32_t index = 0;  // In the slab.
    uint32_t since = 0;  // An `epoch_`.
  };
  struct SizeClass {
    List<Warm> warm;  // The oldest first.
    List<StackSlab> with_room;
  };

  absl::StatusOr<Stack> Take(size_t size);
  Stack TakeWarm(Warm& warm);
  bool DiscardSome(uint32_t age);
  void Discard(Stack stack);
  void ReturnToSlab(Stack stack);

  mutable std::mutex mutex_;
  std::map<size_t, SizeClass> classes_;
  List<StackSlab> full_;  // Only so that LSan, which does not scan their pages, finds them.
  size_t warm_ = 0;
  bool keeps_all_ = false;
  size_t slabs_ = 0;
  uint32_t epoch_ = 0;
  int64_t epoch_start_ = 0;
};

// Keeps a few stacks of one size in front of a pool, without its lock.
//
// Threads: one at a time.
class StackCache {
 public:
  StackCache(StackPool& pool, size_t size) : pool_(pool), size_(StackPool::RoundUp(size)) {}
  StackCache(const StackCache&) = delete;
  ~StackCache() { Flush(); }

  // Releases all that it holds to the pool.
  void Flush() {
    refill_ = 1;
    pool_.Release(std::span(stacks_).first(std::exchange(count_, 0)));
  }

  absl::StatusOr<Stack> Acquire(size_t size) {
    if (Has(size) || (size == size_ && Refill())) return Take();
    return pool_.Acquire(size);
  }

  // Acquire in two steps, which cannot fail. Take requires Has.
  bool Has(size_t size) const { return size == size_ && count_ > 0; }
  const Stack& Take() { return stacks_[--count_]; }
  // One that is soon to be taken, or null.
  const Stack* Upcoming() const { return count_ >= 2 ? &stacks_[count_ - 2] : nullptr; }

  void Release(const Stack& stack) {
    if (stack.memory.size() != size_) return pool_.Release(Stack{stack.memory, stack.slab});
    if (count_ == stacks_.size()) [[unlikely]]
      Spill();
    stacks_[count_++] = stack;
  }

 private:
  // Stacks go to and from the pool this many at a time.
  static constexpr size_t kBatch = 32;

  bool Refill();
  void Spill();

  StackPool& pool_;
  const size_t size_;
  size_t count_ = 0;
  size_t refill_ = 1;  // It grows with demand, or a trickle would keep a whole batch from ageing.
  std::array<Stack, 2 * kBatch> stacks_;
};

}  // namespace weft

#endif  // WEFT_CORO_STACK_H_
