// One loop's ready fibers, oldest first. It is linked one way, which halves the stores of a switch.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_READY_QUEUE_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_READY_QUEUE_H_

#include <cstddef>
#include <utility>

#include "weft/coro/internal/scheduler/fiber_record.h"

namespace weft::internal {

// All but the pushes require a fiber in the queue. The last one's link means nothing.
class ReadyQueue {
 public:
  ReadyQueue() = default;
  ReadyQueue(const ReadyQueue&) = delete;

  size_t size() const { return size_; }
  Fiber& front() const { return *first_; }

  void Push(Fiber& fiber) {
    Fiber*& link = size_ == 0 ? first_ : last_->next_ready;
    link = &fiber;
    ++size_;
    last_ = &fiber;
  }

  void PushFront(Fiber& fiber) {
    if (size_++ == 0) last_ = &fiber;
    fiber.next_ready = std::exchange(first_, &fiber);
  }

  Fiber& Pop() {
    --size_;
    Fiber& fiber = *first_;
    first_ = fiber.next_ready;
    return fiber;
  }

  // Push, then Pop.
  Fiber& Exchange(Fiber& fiber) {
    Fiber& next = *first_;
    last_->next_ready = &fiber;
    last_ = &fiber;
    first_ = next.next_ready;
    return next;
  }

  // Removes the one that has `index` before it.
  Fiber& Take(size_t index) {
    if (index == 0) return Pop();
    Fiber* before = first_;
    while (--index > 0) before = before->next_ready;
    Fiber& fiber = *before->next_ready;
    before->next_ready = fiber.next_ready;
    if (last_ == &fiber) last_ = before;
    --size_;
    return fiber;
  }

 private:
  Fiber* first_ = nullptr;
  Fiber* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_READY_QUEUE_H_
