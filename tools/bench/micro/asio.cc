// Asio's side: one thread runs the context, and says so.

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <cstdint>
#include <thread>

#include "weft/tools/bench/micro/timing.h"

namespace weft::bench {
namespace {

void AsioPosts(benchmark::State& state) {
  boost::asio::io_context context(1);
  const auto guard = boost::asio::make_work_guard(context);
  alignas(64) std::atomic<int64_t> ran = 0;
  TimeAll(state, [&](int64_t count) {
    auto run = [&context, &ran, count] {
      ran.store(ran.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      if (ran.load(std::memory_order_relaxed) == count) context.stop();
    };
    const std::jthread poster([&, executor = context.get_executor()] {
      for (int64_t i = 0, seen = 0; i < count; ++i) {
        while (i - seen >= kPostWindow) seen = WaitForProgress(ran, i);
        boost::asio::post(executor, run);
      }
    });
    context.run();
  });
}
WEFT_BENCHMARK("Asio/post", AsioPosts);

}  // namespace
}  // namespace weft::bench
