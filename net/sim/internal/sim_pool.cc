#include "weft/net/sim/internal/sim_pool.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "weft/loop/address.h"
#include "weft/net/sim/internal/job_watch.h"
#include "weft/threadpool/resolver.h"

namespace weft::sim::internal {
namespace {

class HostNames final : public Resolver {
 public:
  explicit HostNames(SimHost& host) : host_(host) {}

  Result<std::vector<SocketAddress>> Lookup(const std::string& name, uint16_t port) override {
    if (const auto numeric = SocketAddress::FromHost(name, port)) return std::vector{*numeric};
    World& world = host_.world();
    for (const Machine& machine : world.machines()) {
      if (!absl::EqualsIgnoreCase(machine.name, absl::StripSuffix(name, "."))) continue;
      world.Record(host_.machine(), world.caller(), "found the host", MakeLabel(name));
      return std::vector{WithPort(machine.v4, port), WithPort(machine.v6, port)};
    }
    world.Record(host_.machine(), world.caller(), "found no host named", MakeLabel(name));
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

SimPool::SimPool(SimHost& host, const HostOptions& options, FileSystem& files, StackPool& stacks)
    : Executor(&files, std::make_shared<HostNames>(host)),
      host_(host),
      options_(options),
      stacks_(stacks) {}

// Any job that is left was abandoned.
SimPool::~SimPool() {
  for (const auto& [id, entry] : jobs_) {
    if (entry.job->lane == Lane::kCleanup) entry.job->run({});
    entry.job->dispose();
  }
}

void SimPool::StartFileOperation(FileOperation& operation) {
  starting_file_operation_ = true;
  operation.RunOn(*this);
}

int SimPool::Enqueue(Job& job) {
  World& world = host_.world();
  auto between = [&](absl::Duration low, absl::Duration high) {
    return world.choices().Between(Concern::kOrder, low, high);
  };
  const bool on_file = std::exchange(starting_file_operation_, false);
  const absl::Duration usual = absl::Microseconds(on_file                   ? 100
                                                  : job.lane == Lane::kSlow ? 20'000
                                                                            : 1000);
  const absl::Duration time = host_.crashed()     ? absl::ZeroDuration()
                              : options_.job_time ? options_.job_time(job.lane)
                                                  : between(absl::Microseconds(10), usual);
  const int64_t id = job.queued_at = next_id_++;
  const absl::Duration queued = between({}, std::min(time / 2, absl::Microseconds(100)));
  jobs_.emplace(id, Entry{&job, world.now() + queued, world.caller(), on_file});
  if (time != absl::InfiniteDuration()) world.After(time, [this, id] { PostStep(id); });
  return 0;
}

Executor::Fate SimPool::Stop(Job& job, Callback<> dispose) {
  const auto found = jobs_.find(job.queued_at);
  if (found == jobs_.end()) return Fate::kCompleted;
  Entry& entry = found->second;
  if (job.lane != Lane::kCleanup && host_.world().now() < entry.starts &&
      entry.context == nullptr) {
    ++StatsFor(totals_, job.lane).cancelled;
    jobs_.erase(found);
    return Fate::kRemoved;
  }
  job.dispose = dispose;
  if (job.lane != Lane::kCleanup) entry.stop.request_stop();
  return Fate::kContinues;
}

void SimPool::EndAll() {
  for (const auto& [id, entry] : jobs_) PostStep(id);
}

void SimPool::PostStep(int64_t id) {
  if (const auto found = jobs_.find(id); found != jobs_.end())
    found->second.job->loop->Post([this, id] { Step(id); });
}

void SimPool::Step(int64_t id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Entry& entry = found->second;
  Job& job = *entry.job;
  World& world = host_.world();
  const bool runs = entry.context != nullptr || !host_.crashed() || job.lane == Lane::kCleanup;
  if (runs && entry.context == nullptr) ++StatsFor(totals_, job.lane).started;
  bool ended = true;
  world.job_owner = &entry.caller;
  if (runs && entry.is_file_operation) {
    ended = Resume(entry);
  } else if (runs) {
    // A fiber that has abandoned its job is waiting for something else by now.
    if (job.lane != Lane::kCleanup)
      world.Record(host_.machine(),
                   job.dispose ? Caller{nullptr, entry.caller.since} : entry.caller,
                   job.lane == Lane::kSlow ? "slow pool job" : "pool job", nullptr);
    const JobWatch watch;
    job.run(entry.stop.get_token());
  }
  world.job_owner = nullptr;
  if (!ended) return;
  jobs_.erase(found);
  job.dispose ? job.dispose() : Complete(job, runs ? 0 : ECANCELED);
}

// Returns whether it has ended.
bool SimPool::Resume(Entry& entry) {
  if (entry.context == nullptr) {
    entry.stack = stacks_.Acquire(kDefaultStackSize).value();
    entry.context = std::make_unique<Context>(entry.stack.memory, RunOnOwnStack, &entry);
  }
  Context home;
  entry.home = &home;
  running_ = &entry;
  home.SwitchTo(*entry.context);
  running_ = nullptr;
  if (std::exchange(entry.home, nullptr) != nullptr) return false;
  entry.context.reset();
  stacks_.Release(entry.stack);
  return true;
}

Context& SimPool::RunOnOwnStack(void* argument) noexcept {
  Entry& entry = *static_cast<Entry*>(argument);
  entry.job->run(entry.stop.get_token());
  return *std::exchange(entry.home, nullptr);
}

void SimPool::Wait(absl::Duration time) {
  if (running_ == nullptr) return;
  host_.world().After(time, [this, id = running_->job->queued_at] { PostStep(id); });
  running_->context->SwitchTo(*running_->home);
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
