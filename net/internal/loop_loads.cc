#include "weft/net/internal/loop_loads.h"

#include <algorithm>
#include <ranges>

namespace weft::net::internal {

LoopLoads::LoopLoads(const Runtime& runtime, Instant now) : runtime_(runtime), now_(now) {
  const auto loops = std::views::iota(size_t{0}, runtime.loop_count());
  auto load = [&](size_t loop) { return runtime.LoadOf(loop, now); };
  auto does_long_work = [&](size_t loop) { return runtime.DoesLongWork(loop, now); };
  most_load_ = 1.5 * std::ranges::min(loops | std::views::transform(load)) + 0.1;
  if (std::ranges::none_of(loops, does_long_work)) return;
  all_do_long_work_ = std::ranges::all_of(loops, does_long_work);
  avoids_long_work_ = std::ranges::any_of(loops, [this](size_t loop) { return IsRefuge(loop); });
}

bool LoopLoads::Suits(size_t loop) const {
  return avoids_long_work_ ? IsRefuge(loop) : runtime_.LoadOf(loop, now_) <= most_load_;
}

// Long work goes to loop 0 last, so that is where connections gather if every loop has had some.
bool LoopLoads::IsRefuge(size_t loop) const {
  constexpr double kMostLoad = 0.5;
  const bool is_spared = all_do_long_work_ ? loop == 0 : !runtime_.DoesLongWork(loop, now_);
  return is_spared && runtime_.LoadOf(loop, now_) < kMostLoad;
}

}  // namespace weft::net::internal
