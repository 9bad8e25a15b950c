#include "weft/net/sim/internal/node.h"

#include <optional>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/patterns.h"

namespace weft::sim::internal {
namespace {

Program MakeProgram(World& world, std::string_view name, std::function<absl::Status()> main,
                    HostOptions options) {
  Machine& machine = world.AddMachine(std::string(name));
  return {machine, std::move(main), std::move(options), Disk(world, machine)};
}

}  // namespace

Node::Node(std::shared_ptr<World> world, std::string_view name, std::function<absl::Status()> main,
           HostOptions options)
    : world_(std::move(world)),
      program_(MakeProgram(*world_, name, std::move(main), std::move(options))) {
  SetOptions(program_.options);
}

void Node::SetOptions(HostOptions options) {
  const DiskOptions usual;
  DiskOptions& disk = program_.disk.options();
  if (options.disk != usual) disk = options.disk;
  if (options.job_time && disk.min_latency == usual.min_latency &&
      disk.max_latency == usual.max_latency)
    disk.min_latency = disk.max_latency = absl::ZeroDuration();
  program_.options = std::move(options);
}

void Node::SetPaused(bool paused) {
  if (paused_ && excused_until_ > paused_since_)
    excused_until_ = excused_until_ + (world_->now() - paused_since_);
  paused_ = paused && !dead();
  paused_since_ = world_->now();
}

std::vector<std::string> Node::CutPower() {
  start_at_ = Instant::Never();
  paused_ = false;
  if (boot() != nullptr) boot()->Crash();
  if (bare_kernel_ != nullptr) bare_kernel_->Crash();
  return program_.disk.CutPower();
}

void Node::Kill() {
  start_at_ = Instant::Never();
  paused_ = false;
  if (boot() != nullptr && !dead()) bare_kernel_ = boot()->Kill();
}

void Node::StartAfter(absl::Duration delay) {
  start_at_ = world_->now() + delay;
  if (start_at_ != Instant::Never()) world_->After(delay, [] {});  // So that the clock stops there.
}

Boot& Node::Start() {
  start_at_ = Instant::Never();
  return *boots_.emplace_back(std::make_unique<Boot>(world_, program_));
}

absl::Status Node::Supervise() {
  const absl::Status& result = boot()->result();
  if (program_.options.restart_on_error || world_->now() < excused_until_) {
    Kill();
    StartAfter(world_->choices().Between(Concern::kOrder, absl::Milliseconds(100),
                                         absl::Milliseconds(500)));
    return absl::OkStatus();
  }
  absl::Status named(result.code(), absl::StrCat(name(), ": ", result.message()));
  result.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { named.SetPayload(key, value); });
  return named;
}

}  // namespace weft::sim::internal
