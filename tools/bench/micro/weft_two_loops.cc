// Weft's side of the rows in which two loops work together.

#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "weft/coro/channel.h"
#include "weft/coro/mutex.h"
#include "weft/coro/per_loop.h"
#include "weft/tools/bench/micro/weft_timing.h"

namespace weft::bench {
namespace {

constexpr size_t kStreamCapacity = 128;

void Stream(benchmark::State& state) {
  Channel<int64_t> channel(kStreamCapacity);
  TimeFibers(state, 2, 2, [&](int64_t side, int64_t) {
    for (int64_t i = 0, count = state.max_iterations; i < count; ++i) {
      if (side == 0) {
        WEFT_RETURN_IF_ERROR(channel.Send(i));
      } else if (channel.Receive().value_or(-1) != i) {
        return absl::DataLossError("the wrong value");
      }
    }
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/channel_stream", Stream);

void StreamInBatches(benchmark::State& state) {
  Channel<int64_t> channel(kStreamCapacity);
  TimeFibers(state, 2, 2, [&](int64_t side, int64_t) {
    std::vector<int64_t> batch;
    for (int64_t next = 0, count = state.max_iterations; next < count; batch.clear()) {
      if (side == 0) {
        while (next < count && batch.size() < kStreamCapacity / 2) batch.push_back(next++);
        WEFT_RETURN_IF_ERROR(channel.SendAll(batch));
        continue;
      }
      WEFT_RETURN_IF_ERROR(channel.ReceiveSome(batch).status());
      for (const int64_t value : batch) {
        if (value != next++) return absl::DataLossError("the wrong value");
      }
    }
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/channel_batches", StreamInBatches);

void RoundTrips(benchmark::State& state) {
  alignas(64) Channel<int64_t> ping;
  alignas(64) Channel<int64_t> pong;
  TimeFibers(state, 2, 2, [&](int64_t side, int64_t) {
    for (int64_t i = 0, count = state.max_iterations; i < count; ++i) {
      if (side == 0) WEFT_RETURN_IF_ERROR(ping.Send(i));
      if ((side == 0 ? pong : ping).Receive().value_or(-1) != i)
        return absl::DataLossError("the wrong value");
      if (side == 1) WEFT_RETURN_IF_ERROR(pong.Send(i));
    }
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/channel_round_trip", RoundTrips);

// The least that a round trip between two cores can take.
void SpinningRoundTrips(benchmark::State& state) {
  alignas(64) std::atomic<int64_t> word = 0;
  TimeAll(state, [&](int64_t count) {
    auto play = [&word, count](int64_t side) {
      for (int64_t mine = side; mine < 2 * count; mine += 2) {
        for (int spins = 1; word.load(std::memory_order_acquire) != mine; ++spins) {
          if (spins % 100'000 == 0) std::this_thread::yield();  // The other may have no core.
        }
        word.store(mine + 1, std::memory_order_release);
      }
    };
    const std::jthread other(play, 1);
    play(0);
  });
}
WEFT_BENCHMARK("two spinning threads/round_trip", SpinningRoundTrips);

void Locks(benchmark::State& state) {
  Mutex mutex;
  int64_t total = 0;
  TimeFibers(state, state.range(), 2, [&](int64_t, int64_t count) {
    while (count-- > 0) {
      const MutexLock lock(mutex);
      ++total;
    }
    return absl::OkStatus();
  });
  if (total != state.max_iterations) state.SkipWithError("an update was lost");
}
WEFT_BENCHMARK("Weft/mutex", Locks)->Arg(2)->Arg(16)->Arg(1000);

template <typename Call>
void Calls(benchmark::State& state, Call call) {
  const int64_t callers = state.range();
  TimeFibers(
      state, callers, 1,
      [&](int64_t, int64_t count) {
        while (count-- > 0) {
          if (call([count] { return count; }).value_or(-1) != count)
            return absl::DataLossError("the wrong value");
        }
        return absl::OkStatus();
      },
      2);
}

void CallsInFibers(benchmark::State& state) {
  Calls(state, [](auto function) { return CallOn(1, function); });
}
WEFT_BENCHMARK("Weft/call_on", CallsInFibers)->Arg(1)->Arg(64)->Arg(512);

void QuickCalls(benchmark::State& state) {
  Calls(state, [](auto function) { return QuickCallOn(1, function); });
}
WEFT_BENCHMARK("Weft/quick_call_on", QuickCalls)->Arg(1)->Arg(64)->Arg(512);

}  // namespace
}  // namespace weft::bench
