#include "weft/coro/internal/fiber/sweeper.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "absl/time/time.h"

namespace weft::internal {
namespace {

constexpr absl::Duration kBetweenSweeps = absl::Seconds(1);
// A fiber that has waited for this long loses the pages below its stack pointer.
constexpr absl::Duration kDormant = absl::Seconds(2);
// For each turn, so that a sweep among a million fibers does not hold the loop.
constexpr int kMaxLooks = 2048;
constexpr int kMaxTrims = 64;
// A smaller fall in the number of fibers and stacks in use frees too little to be worth a trim.
constexpr size_t kNotableFall = 64;

// The heap is the process's, so all loops share these.
constinit std::atomic<int64_t> last_trim_nanos = 0;
constinit std::atomic<int64_t> next_trim_nanos = 0;

}  // namespace

void TrimOwnHeap() {
  void* volatile block = std::malloc(size_t{64} << 10);  // Freeing one this large does it.
  std::free(block);
}

void Sweeper::Stop() {
  enabled_ = false;
  timer_.Stop();
}

void Sweeper::SweepLater() {
  timer_.Start(scheduler_.loop(), kBetweenSweeps, [this] { Begin(); });
}

void Sweeper::Begin() {
  began_ = scheduler_.loop().Now();
  spare_buffers.clear();
  large.clear();
  spare_bytes = large_bytes = 0;
  scheduler_.FlushStacks();
  unswept_.Splice(scheduler_.parked_lately());
  active_ = 0;
  Continue();
}

void Sweeper::Continue() {
  const Instant now = scheduler_.loop().Now();
  for (int looks = 0, trims = 0; looks < kMaxLooks && trims < kMaxTrims && !unswept_.empty();
       ++looks) {
    Fiber& fiber = *unswept_.PopFront();
    if (fiber.waiting_for != nullptr && now >= fiber.waiting_since + kDormant) {
      ReleasePagesBelow(fiber.stack, fiber.context.stack_pointer());
      ++trims;
    } else {
      scheduler_.parked_lately().PushBack(fiber);
      ++active_;
    }
  }
  StackPool& stacks = scheduler_.stack_pool();
  if (!unswept_.empty()) return timer_.StartAt(scheduler_.loop(), now, [this] { Continue(); });
  // A burst's stacks can take many seconds, and the rest of the sweep must not wait for them.
  if (stacks.TrimUnused(now.nanos())) {
    return timer_.StartAt(scheduler_.loop(), now, [this, again = now >= began_ + kBetweenSweeps] {
      again ? Begin() : Continue();
    });
  }
  const size_t load = active_ + stacks.ready();
  // Fibers may have run, and left stacks or buffers, between the turns of this sweep.
  const bool more =
      load > 0 || scheduler_.has_cached_stacks() || !spare_buffers.empty() || !large.empty();
  if (TrimHeapIfCalmer(load) || more) SweepLater();
}

// A trim makes every thread that allocates wait, so a steady load never causes one.
bool Sweeper::TrimHeapIfCalmer(size_t load) {
  if (heap_trimmers.load(std::memory_order_relaxed) == 0) return false;
  const Instant now = scheduler_.loop().Now();
  peak_load_ = std::max(peak_load_, load);
  if (load * 2 < peak_load_ && (load == 0 || peak_load_ - load >= kNotableFall)) {
    peak_load_ = load;
    trim_owed_since_ = now;
    TrimOwnHeap();
  }
  if (trim_owed_since_.nanos() <= last_trim_nanos) trim_owed_since_ = Instant::Never();
  if (trim_owed_since_ == Instant::Never()) return false;
  int64_t allowed = next_trim_nanos;
  if (now.nanos() < allowed || !next_trim_nanos.compare_exchange_strong(allowed, INT64_MAX))
    return true;
  trim_owed_since_ = Instant::Never();
  last_trim_nanos = now.nanos();
  malloc_trim(0);
  const Instant end = scheduler_.loop().Now();
  next_trim_nanos = (end + 30 * (end - now)).nanos();
  return false;
}

}  // namespace weft::internal
