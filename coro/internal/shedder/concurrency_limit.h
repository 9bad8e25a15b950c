// How much work of one kind may be in progress, so that the resources which it needs are kept busy
// with only a short line for them. There is no limit until such a line has stood for a while.
//
// Threads: one loop's, except the Demand.

#ifndef WEFT_CORO_INTERNAL_SHEDDER_CONCURRENCY_LIMIT_H_
#define WEFT_CORO_INTERNAL_SHEDDER_CONCURRENCY_LIMIT_H_

#include <algorithm>
#include <memory>

#include "absl/time/time.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/loop/instant.h"

namespace weft::internal {

class ConcurrencyLimit {
 public:
  // `cores` is this loop's share.
  explicit ConcurrencyLimit(int cores) : cores_(cores) {}

  const std::shared_ptr<Demand>& demand() const { return demand_; }

  bool HasRoom(Instant now) {
    Observe(now);
    return now >= binds_until_ || in_flight_ < limit_;
  }

  void Begin() { ++in_flight_; }

  // Each round trip corrects half of the error. Above the limit, the line is draining already.
  void End(Instant now) {
    const double error = WantedLine(limit_) - Observe(now);
    if (now < binds_until_ && in_flight_ < limit_ + 1 && (error < 0 || in_flight_ >= limit_))
      limit_ = std::max(1.0, limit_ + error / (2 * limit_));
    --in_flight_;
  }

 private:
  static constexpr absl::Duration kStandingLine = absl::Milliseconds(5);
  static constexpr absl::Duration kLapse = absl::Milliseconds(100);

  static double WantedLine(double in_flight) { return std::max(1.25, in_flight / 5); }

  // Returns the length of the line.
  int Observe(Instant now) {
    const int short_of_cores = demand_->share_computing > 0.5F ? demand_->jobs - cores_ : 0;
    const int line = demand_->queued + std::max(short_of_cores, 0);
    line_since_ = line == 0 ? Instant::Never() : std::min(line_since_, now);
    if (line == 0 || (now >= binds_until_ && now < line_since_ + kStandingLine)) return line;
    if (now >= binds_until_) {
      const double served = std::max(in_flight_ - line, 0);
      limit_ = served + WantedLine(served);
    }
    binds_until_ = now + kLapse;
    return line;
  }

  const int cores_;
  const std::shared_ptr<Demand> demand_ = std::make_shared<Demand>();
  int in_flight_ = 0;
  double limit_ = 1;
  Instant line_since_ = Instant::Never();
  Instant binds_until_ = Instant::Past();
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SHEDDER_CONCURRENCY_LIMIT_H_
