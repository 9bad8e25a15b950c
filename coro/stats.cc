#include "weft/coro/stats.h"

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/metrics.h"
#include "weft/loop/support/format.h"

namespace weft {
namespace {

std::string Value(uint64_t count) { return absl::StrCat(count); }
std::string Value(absl::Duration time) {
  return support::Format("%.9f", absl::ToDoubleSeconds(time));
}

}  // namespace

RuntimeStats StatsOf(const Runtime& runtime) {
  RuntimeStats stats{.pool = runtime.pool().stats()};
  for (size_t index = 0; index < runtime.loop_count(); ++index) {
    const internal::RuntimeLoop& each = internal::LoopOf(runtime, index);
    stats.loops.push_back({each.loop().stats(),
                           {.alive = each.fiber_count(),
                            .started = each.started(),
                            .switches = each.switches(),
                            .stalls = each.stalls(),
                            .run_time = each.run_time()}});
  }
  return stats;
}

std::string ToPrometheus(const RuntimeStats& stats) {
  std::string out;
  auto declare = [&](std::string_view name, std::string_view help) {
    absl::StrAppend(&out, "# HELP weft_", name, " ", help, "\n# TYPE weft_", name,
                    name.ends_with("_total") ? " counter\n" : " gauge\n");
  };
  auto for_loops = [&](std::string_view name, std::string_view help, auto part, auto field) {
    declare(name, help);
    for (size_t index = 0; index < stats.loops.size(); ++index) {
      absl::StrAppend(&out, "weft_", name, "{loop=\"", index, "\"} ",
                      Value(stats.loops[index].*part.*field), "\n");
    }
  };
  auto for_pool = [&](std::string_view name, std::string_view help, size_t value) {
    declare(name, help);
    absl::StrAppend(&out, "weft_", name, " ", value, "\n");
  };
  auto for_lanes = [&](std::string_view name, std::string_view help, auto field) {
    declare(name, help);
    absl::StrAppend(&out, "weft_", name, "{lane=\"fast\"} ", Value(stats.pool.fast.*field), "\n");
    absl::StrAppend(&out, "weft_", name, "{lane=\"slow\"} ", Value(stats.pool.slow.*field), "\n");
  };

  constexpr auto kLoop = &RuntimeStats::OfLoop::loop;
  for_loops("loop_turns_total", "Turns of the loop.", kLoop, &LoopStats::turns);
  for_loops("loop_operations_total", "I/O operations started.", kLoop, &LoopStats::operations);
  for_loops("loop_pending_operations", "I/O operations not yet complete.", kLoop,
            &LoopStats::pending_operations);
  for_loops("loop_posts_total", "Posts received.", kLoop, &LoopStats::posts);
  for_loops("loop_timers_total", "Timers fired.", kLoop, &LoopStats::timers);

  constexpr auto kFibers = &RuntimeStats::OfLoop::fibers;
  for_loops("fibers", "Fibers alive.", kFibers, &FiberStats::alive);
  for_loops("fibers_started_total", "Fibers started.", kFibers, &FiberStats::started);
  for_loops("fiber_switches_total", "Times a fiber was given the thread.", kFibers,
            &FiberStats::switches);
  for_loops("fiber_stalls_total", "Stalls reported.", kFibers, &FiberStats::stalls);
  for_loops("fiber_run_seconds_total", "Time that fibers had the thread.", kFibers,
            &FiberStats::run_time);

  for_pool("pool_threads", "Threads in the pool.", stats.pool.threads);
  for_pool("pool_idle_threads", "Threads waiting for work.", stats.pool.idle_threads);
  for_lanes("pool_queued", "Jobs waiting.", &LaneStats::queued);
  for_lanes("pool_running", "Jobs running.", &LaneStats::running);
  for_lanes("pool_oldest_wait_seconds", "How long the oldest waiting job has waited.",
            &LaneStats::oldest_wait);
  for_lanes("pool_started_total", "Jobs started.", &LaneStats::started);
  for_lanes("pool_cancelled_total", "Jobs cancelled while waiting.", &LaneStats::cancelled);
  for_lanes("pool_overloaded_total", "Jobs refused or shed.", &LaneStats::overloaded);
  for_lanes("pool_wait_seconds_total", "Time that started jobs had waited.",
            &LaneStats::total_wait);
  metrics::internal::AppendAll(out);
  return out;
}

}  // namespace weft
