// A number that one thread changes and any thread may read. It costs the same as a plain one.

#ifndef WEFT_LOOP_COUNTER_H_
#define WEFT_LOOP_COUNTER_H_

#include <atomic>
#include <cstdint>

namespace weft {

class Counter {
 public:
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void Add(int64_t change = 1) { value_.store(get() + change, std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

}  // namespace weft

#endif  // WEFT_LOOP_COUNTER_H_
