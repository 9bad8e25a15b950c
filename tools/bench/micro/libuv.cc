// libuv's side, with its default loop and pool. Requests are reused, so nothing is allocated.

#include <fcntl.h>
#include <unistd.h>
#include <uv.h>

#include <array>
#include <cstdint>
#include <vector>

#include "weft/tools/bench/micro/timing.h"

namespace weft::bench {
namespace {

void UvRearms(benchmark::State& state) {
  const std::vector<Rearm> plan = Rearm::Plan(state.range());
  std::vector<uv_timer_t> timers(state.range());
  size_t step = 0;
  auto arm = [&](uv_timer_t& timer) {
    uv_timer_start(&timer, [](uv_timer_t*) {}, plan[step++ % Rearm::kCount].milliseconds, 0);
  };
  for (uv_timer_t& timer : timers) {
    uv_timer_init(uv_default_loop(), &timer);
    arm(timer);
  }
  while (state.KeepRunning()) arm(timers[plan[step % Rearm::kCount].timer]);
  for (uv_timer_t& timer : timers) uv_close(reinterpret_cast<uv_handle_t*>(&timer), nullptr);
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
WEFT_BENCHMARK("libuv/timer", UvRearms)->Arg(100'000)->Arg(1'000'000);

template <Job kJob>
void SubmitUvJob(uv_work_t* work, int) {
  if ((*static_cast<int64_t*>(work->data))-- <= 0) return;
  uv_queue_work(uv_default_loop(), work, [](uv_work_t*) { DoJob(kJob); }, SubmitUvJob<kJob>);
}

template <Job kJob>
void UvJobs(benchmark::State& state) {
  std::vector<uv_work_t> in_flight(state.range());
  TimeAll(state, [&](int64_t left) {
    for (uv_work_t& work : in_flight) {
      work.data = &left;
      SubmitUvJob<kJob>(&work, 0);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  });
}
WEFT_BENCHMARK("libuv/pool", UvJobs<Job::kNothing>)->Arg(1)->Arg(64);
WEFT_BENCHMARK("libuv/pool_computing", UvJobs<Job::kCompute>)->Arg(1)->Arg(64);
WEFT_BENCHMARK("libuv/pool_blocking", UvJobs<Job::kBlock>)->Arg(1)->Arg(4);

struct UvReader {
  void Next() {
    if (!state.KeepRunning()) return;
    const uv_buf_t piece = uv_buf_init(buffer.data(), buffer.size());
    request.data = this;
    uv_fs_read(uv_default_loop(), &request, fd, &piece, 1, 0, [](uv_fs_t* done) {
      UvReader& self = *static_cast<UvReader*>(done->data);
      if (done->result != kReadSize) self.state.SkipWithError("a short read");
      uv_fs_req_cleanup(done);
      self.Next();
    });
  }

  benchmark::State& state;
  int fd = open(file_to_read.c_str(), O_RDONLY | O_CLOEXEC);
  uv_fs_t request;
  std::array<char, kReadSize> buffer;
};

void UvFileReads(benchmark::State& state) {
  UvReader reader{state};
  reader.Next();
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  close(reader.fd);
}
WEFT_BENCHMARK("libuv/file_read", UvFileReads);

}  // namespace
}  // namespace weft::bench
