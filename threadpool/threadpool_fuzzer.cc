// Sequences of submissions, cancellations and abandonments on a real pool. Each job is reported or
// disposed of once, runs only if it says so, and gets a thread whenever one is free.

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <thread>

#include "weft/threadpool/thread_pool.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft {
namespace {

struct Slot {
  bool blocks() const { return !open && !ended; }

  Work work;
  Lane lane = Lane::kFast;
  bool cancelled = false;
  bool abandoned = false;
  std::atomic<bool> open = true;  // Until then, the job blocks.
  std::atomic<int> runs = 0;
  std::atomic<bool> ended = false;
};

class Session {
 public:
  explicit Session(fuzz::Input& input)
      : input_(input),
        options_{.max_threads = 2 + input.Below(3),
                 .idle_timeout = input.Below(2) == 0 ? absl::Seconds(10) : absl::ZeroDuration(),
                 .max_queued = input.Below(4) == 3 ? size_t{3} : size_t{65536}},
        pool_(options_) {}

  void Run() {
    while (!input_.empty() && slots_.size() < 500) Step();
    for (Slot& slot : slots_) Open(slot);
    Home().Run();
    for (Slot& slot : slots_) {
      while (!slot.ended) std::this_thread::yield();
      WEFT_FUZZ_CHECK(slot.runs == 1 || (slot.runs == 0 && slot.lane != Lane::kCleanup));
    }
  }

 private:
  static Loop& Home() {
    static Loop* const loop = Loop::Create()->release();
    return *loop;
  }

  size_t slow_limit() const { return (options_.max_threads + 1) / 2; }

  void Step() {
    const size_t action = input_.Below(9);
    if (action < 3 || slots_.empty())
      return Submit(static_cast<Lane>(input_.Below(3)), action == 0);
    Slot& slot = slots_[slots_.size() - 1 - input_.Below(std::min<size_t>(slots_.size(), 8))];
    if (action == 3) Open(slot);
    if (action == 4 && !slot.abandoned) slot.cancelled = true, slot.work.Cancel();
    if (action == 5 && !slot.abandoned && slot.work.pending()) {
      slot.abandoned = true;
      slot.work.Abandon([&slot] { WEFT_FUZZ_CHECK(!slot.ended.exchange(true)); });
    }
    if (action == 6) Await(slot);
    // Enough for the pool to take its jobs for quick ones.
    for (int i = 0; action == 7 && i < 100; ++i) Submit(Lane::kFast, false);
    if (action == 8) {
      const PoolStats stats = pool_.stats();
      WEFT_FUZZ_CHECK(stats.threads <= options_.max_threads && stats.slow.running <= slow_limit());
      WEFT_FUZZ_CHECK(stats.slow.queued <= options_.max_queued);
      Home().RunNoWait();
    }
  }

  void Submit(Lane lane, bool blocks) {
    Slot& slot = slots_.emplace_back();
    slot.lane = lane;
    slot.open = !blocks;
    auto run = [&slot](const std::stop_token&) {
      ++slot.runs;
      slot.open.wait(false);
    };
    pool_.Submit(Home(), slot.work, lane, run, [this, &slot](int error) {
      WEFT_FUZZ_CHECK(!slot.abandoned && !slot.ended.exchange(true));
      WEFT_FUZZ_CHECK(slot.runs == (error == 0 ? 1 : 0));
      WEFT_FUZZ_CHECK(error == 0 || (error == ECANCELED && slot.cancelled) ||
                      (error == kOverloaded && slots_.size() > options_.max_queued));
    });
  }

  static void Open(Slot& slot) {
    slot.open = true;
    slot.open.notify_one();
  }

  // If it is stranded, this never returns.
  void Await(const Slot& wanted) {
    size_t fast = 0;
    size_t slow = 0;
    for (const Slot& slot : slots_) (slot.lane == Lane::kSlow ? slow : fast) += slot.blocks();
    if (wanted.abandoned || wanted.blocks() ||
        (wanted.lane == Lane::kSlow && slow >= slow_limit()) ||
        fast + std::min(slow, slow_limit()) >= options_.max_threads) {
      return;
    }
    while (!wanted.ended) Home().RunOnce();
  }

  fuzz::Input& input_;
  const ThreadPoolOptions options_;
  std::deque<Slot> slots_;
  ThreadPool pool_;
};

}  // namespace
}  // namespace weft

WEFT_FUZZ(input) { weft::Session(input).Run(); }
