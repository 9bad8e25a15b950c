// Memory for the records of fibers that are spawned in a burst. Such a fiber only reserves a stack,
// and when it first runs exchanges that for the one that was last in use. So a burst of short
// fibers runs on two warm stacks, where it would otherwise miss the TLB twice for each.
//
// Threads: one at a time.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_RECORD_BLOCKS_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_RECORD_BLOCKS_H_

#include <cstddef>
#include <new>
#include <utility>

#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {

class RecordBlocks {
 public:
  // A block has a record, and after that room for what its function captures.
  static constexpr size_t kAlignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
  static constexpr size_t kRecordSize = (sizeof(Fiber) + kAlignment - 1) / kAlignment * kAlignment;
  static constexpr size_t kMaxCaptured = 96;

  RecordBlocks() = default;
  RecordBlocks(const RecordBlocks&) = delete;
  ~RecordBlocks() { Flush(); }

  // Null if there is no memory, or if there are too many blocks.
  char* Take() {
    if (first_ == nullptr) return Allocate();
    Spare* const taken = std::exchange(first_, first_->next);
    if (first_ != nullptr) Prefetch(first_, 0, kRecordSize);
    return reinterpret_cast<char*>(taken);
  }

  void Keep(void* block) { first_ = ::new (block) Spare{first_}; }

  // Frees those that it keeps.
  void Flush() {
    while (first_ != nullptr) {
      ::operator delete(std::exchange(first_, first_->next));
      --count_;
    }
  }

 private:
  // A fiber that parks has a page of stack as well as its block. This limit keeps that extra cost
  // to about 10 MB for a loop.
  static constexpr size_t kMaxBlocks = 16'384;

  char* Allocate() {
    if (count_ == kMaxBlocks) return nullptr;
    void* const block = ::operator new(kRecordSize + kMaxCaptured, std::nothrow);
    if (block != nullptr) ++count_;
    return static_cast<char*>(block);
  }

  struct Spare {
    Spare* next;
  };

  Spare* first_ = nullptr;
  size_t count_ = 0;  // Those in use, and the spare ones.
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_RECORD_BLOCKS_H_
