// Boost.Fiber's side, with its default scheduler and pooled stacks.

#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/operations.hpp>
#include <boost/fiber/pooled_fixedsize_stack.hpp>
#include <cstdint>
#include <memory>
#include <vector>

#include "weft/tools/bench/micro/timing.h"

namespace weft::bench {
namespace {

namespace fibers = boost::fibers;

void FiberYields(benchmark::State& state) {
  std::vector<fibers::fiber> others;
  TimeYields(
      state, [] { boost::this_fiber::yield(); }, [&](auto run) { others.emplace_back(run); });
  for (fibers::fiber& fiber : others) fiber.join();
}
WEFT_BENCHMARK("Boost.Fiber/yield", FiberYields)->Arg(10)->Arg(100)->Arg(1000)->Arg(10'000);

// With an argument of 0 the new fiber waits its turn, as Weft's does. With 1 it runs at once.
void FiberSpawns(benchmark::State& state) {
  fibers::pooled_fixedsize_stack stacks;
  const fibers::launch policy =
      state.range() == 0 ? fibers::launch::post : fibers::launch::dispatch;
  int64_t ran = 0;
  while (state.KeepRunning()) {
    fibers::fiber(policy, std::allocator_arg, stacks, [&] { ++ran; }).join();
  }
  benchmark::DoNotOptimize(ran);
}
WEFT_BENCHMARK("Boost.Fiber/spawn", FiberSpawns)->Arg(0)->Arg(1);

// The smallest buffered channel, which is faster than the unbuffered one.
void FiberPingPong(benchmark::State& state) {
  fibers::buffered_channel<int64_t> ping(2);
  fibers::buffered_channel<int64_t> pong(2);
  fibers::fiber other([&] {
    for (int64_t value = 0; ping.pop(value) == fibers::channel_op_status::success;)
      pong.push(value);
  });
  for (int64_t i = 0; state.KeepRunning(); ++i) {
    ping.push(i);
    if (pong.value_pop() != i) state.SkipWithError("the wrong value");
  }
  ping.close();
  other.join();
}
WEFT_BENCHMARK("Boost.Fiber/channel", FiberPingPong);

}  // namespace
}  // namespace weft::bench
