#include "weft/net/sim/internal/sim_pool.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "weft/net/sim/internal/job_watch.h"
#include "weft/threadpool/resolver.h"

namespace weft::sim::internal {
namespace {

class HostNames final : public Resolver {
 public:
  explicit HostNames(SimHost& host) : host_(host) {}

  Result<std::vector<SocketAddress>> Lookup(const std::string& name, uint16_t port) override {
    if (const auto numeric = SocketAddress::FromHost(name, port)) return std::vector{*numeric};
    for (const Machine& machine : host_.world().machines()) {
      if (!absl::EqualsIgnoreCase(machine.name, absl::StripSuffix(name, "."))) continue;
      return std::vector{WithPort(machine.v4, port), WithPort(machine.v6, port)};
    }
    return Errno{kNameNotFound};
  }

  Result<std::string> ReverseLookup(const SocketAddress& address) override {
    const Machine* const machine = host_.world().MachineAt(host_.machine(), address);
    return machine != nullptr ? Result(machine->name) : Errno{kNameNotFound};
  }

 private:
  SimHost& host_;
};

LaneStats& StatsFor(PoolStats& stats, Lane lane) {
  return lane == Lane::kSlow ? stats.slow : stats.fast;
}

}  // namespace

SimPool::SimPool(SimHost& host, const HostOptions& options, const std::vector<FileFault>& faults)
    : PoolFiles{{host, faults}},
      Executor(&faulty_files, std::make_shared<HostNames>(host)),
      host_(host),
      options_(options) {}

// Any job that is left was abandoned.
SimPool::~SimPool() {
  for (const auto& [id, entry] : jobs_) {
    if (entry.job->lane == Lane::kCleanup) entry.job->run({});
    entry.job->dispose();
  }
}

int SimPool::Enqueue(Job& job) {
  World& world = host_.world();
  const absl::Duration usual =
      job.lane == Lane::kSlow ? absl::Milliseconds(20) : absl::Milliseconds(1);
  const absl::Duration time = host_.crashed()     ? absl::ZeroDuration()
                              : options_.job_time ? options_.job_time(job.lane)
                                                  : world.Between(absl::Microseconds(10), usual);
  const int64_t id = job.queued_at = next_id_++;
  const absl::Duration queued = world.Between({}, std::min(time / 2, absl::Microseconds(100)));
  jobs_.emplace(id, Entry{.job = &job, .starts = world.now() + queued});
  if (time != absl::InfiniteDuration()) world.After(time, [this, id] { PostEnd(id); });
  return 0;
}

Executor::Fate SimPool::Stop(Job& job, Callback<> dispose) {
  const auto found = jobs_.find(job.queued_at);
  if (found == jobs_.end()) return Fate::kCompleted;
  if (job.lane != Lane::kCleanup && host_.world().now() < found->second.starts) {
    ++StatsFor(totals_, job.lane).cancelled;
    jobs_.erase(found);
    return Fate::kRemoved;
  }
  job.dispose = dispose;
  if (job.lane != Lane::kCleanup) found->second.stop.request_stop();
  return Fate::kContinues;
}

void SimPool::EndAll() {
  for (const auto& [id, entry] : jobs_) PostEnd(id);
}

void SimPool::PostEnd(int64_t id) {
  if (const auto found = jobs_.find(id); found != jobs_.end())
    found->second.job->loop->Post([this, id] { End(id); });
}

void SimPool::End(int64_t id) {
  const auto entry = jobs_.extract(id);
  if (entry.empty()) return;
  Job& job = *entry.mapped().job;
  const bool runs = !host_.crashed() || job.lane == Lane::kCleanup;
  if (runs) {
    host_.world().Record(host_.machine(), "job", id);
    ++StatsFor(totals_, job.lane).started;
    const JobWatch watch;
    job.run(entry.mapped().stop.get_token());
  }
  job.dispose ? job.dispose() : Complete(job, runs ? 0 : ECANCELED);
}

PoolStats SimPool::stats() const {
  PoolStats stats = totals_;
  for (const auto& [id, entry] : jobs_) {
    LaneStats& lane = StatsFor(stats, entry.job->lane);
    ++(host_.world().now() < entry.starts ? lane.queued : lane.running);
  }
  return stats;
}

}  // namespace weft::sim::internal
