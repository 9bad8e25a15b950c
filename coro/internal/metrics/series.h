// The numbers of one metric with one set of labels. Each is the sum of a part for each loop.
//
// Threads: any.

#ifndef WEFT_CORO_INTERNAL_METRICS_SERIES_H_
#define WEFT_CORO_INTERNAL_METRICS_SERIES_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <vector>

#include "weft/coro/fiber.h"
#include "weft/threadpool/cores.h"

namespace weft::metrics::internal {

inline size_t ShardCount() {
  static const size_t count = std::bit_ceil(std::min<size_t>(AvailableCores(), 64));
  return count;
}

inline size_t CurrentShard() { return InFiber() ? CurrentLoopIndex() & (ShardCount() - 1) : 0; }

class Series {
 public:
  // A histogram's numbers are its sum, a count for each bound, and a count for what is above them.
  Series(const std::vector<double>& its_bounds, size_t numbers)
      : bounds(its_bounds),
        lines_((numbers + kPerLine - 1) / kPerLine),
        all_(lines_ * ShardCount()) {}

  void Add(size_t number, double amount) {
    Cell(CurrentShard(), number).fetch_add(amount, std::memory_order_relaxed);
  }

  double Total(size_t number) {
    double total = 0;
    for (size_t shard = 0; shard < ShardCount(); ++shard)
      total += Cell(shard, number).load(std::memory_order_relaxed);
    return total;
  }

  // Of number 0.
  void Set(double value) {
    for (size_t shard = 0; shard < ShardCount(); ++shard)
      Cell(shard, 0).store(shard == 0 ? value : 0, std::memory_order_relaxed);
  }

  const std::vector<double>& bounds;

 private:
  static constexpr size_t kPerLine = 8;
  struct alignas(64) Line {
    std::array<std::atomic<double>, kPerLine> cells{};
  };

  std::atomic<double>& Cell(size_t shard, size_t number) {
    return all_[shard * lines_ + number / kPerLine].cells[number % kPerLine];
  }

  const size_t lines_;  // For each shard.
  std::vector<Line> all_;
};

}  // namespace weft::metrics::internal

#endif  // WEFT_CORO_INTERNAL_METRICS_SERIES_H_
