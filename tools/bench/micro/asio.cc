// Asio's side: one thread runs the context, and says so.

#include <atomic>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <cstdint>
#include <thread>
#include <vector>

#include "weft/tools/bench/micro/timing.h"

namespace weft::bench {
namespace {

// One post's memory, which the poster reuses as Weft's does a Task.
struct alignas(64) Slot {
  char bytes[128];
};

template <typename T>
struct InSlot {
  using value_type = T;

  explicit InSlot(Slot* its) : slot(its) {}
  template <typename Other>
  InSlot(const InSlot<Other>& other) : slot(other.slot) {}  // NOLINT(google-explicit-constructor)

  T* allocate(size_t) {
    static_assert(sizeof(T) <= sizeof(Slot));
    return reinterpret_cast<T*>(slot);
  }
  void deallocate(T*, size_t) {}
  bool operator==(const InSlot&) const = default;

  Slot* slot;
};

// With an argument of 0 the poster owns the memory. With 1 Asio allocates it.
void AsioPosts(benchmark::State& state) {
  boost::asio::io_context context(1);
  const auto guard = boost::asio::make_work_guard(context);
  std::vector<Slot> slots(kPostWindow);
  alignas(64) std::atomic<int64_t> ran = 0;
  TimeAll(state, [&](int64_t count) {
    auto run = [&context, &ran, count] {
      ran.store(ran.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      if (ran.load(std::memory_order_relaxed) == count) context.stop();
    };
    const std::jthread poster(
        [&, executor = context.get_executor(), allocates = state.range() == 1] {
          for (int64_t i = 0, seen = 0; i < count; ++i) {
            while (i - seen >= kPostWindow) seen = WaitForProgress(ran, i);
            if (allocates) {
              boost::asio::post(executor, run);
            } else {
              const InSlot<char> memory(&slots[i % kPostWindow]);
              boost::asio::post(executor, boost::asio::bind_allocator(memory, run));
            }
          }
        });
    context.run();
  });
}
WEFT_BENCHMARK("Asio/post", AsioPosts)->Arg(0)->Arg(1);

}  // namespace
}  // namespace weft::bench
