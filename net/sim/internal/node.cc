#include "weft/net/sim/internal/node.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"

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
  std::erase_if(causes_, [this](const Cause& cause) { return cause.fault_ends <= world_->now(); });
  return *boots_.emplace_back(std::make_unique<Boot>(world_, program_));
}

void Node::Excuse(absl::Status cause, absl::Duration lasts) {
  std::erase_if(causes_, [&](const Cause& old) { return old.error == cause; });
  causes_.push_back({std::move(cause), world_->now() + lasts});
}

void Node::ExcuseErrno(int error, absl::Duration lasts) {
  Excuse(WithErrno(absl::UnknownError(strerrordesc_np(error)), error), lasts);
}

// The program may have kept either the cause's errno or its words. No fault gives DataLoss, so that
// code is the program's report that it has mishandled one.
bool Node::WasCausedByFault(const absl::Status& failure) const {
  if (absl::IsDataLoss(failure)) return false;
  return std::ranges::any_of(causes_, [&](const Cause& cause) {
    const int error = ErrnoOf(cause.error);
    return (error != 0 && error == ErrnoOf(failure)) || Repeats(failure, cause.error);
  });
}

absl::Status Node::Supervise() {
  const absl::Status& result = boot()->result();
  const bool is_excused = WasCausedByFault(result);
  if (is_excused) {
    ++excused_;
    world_->Note(machine(), "the exit is excused, since an injected fault caused it");
  }
  if (is_excused || program_.options.restart_on_error) {
    Kill();
    StartAfter(world_->choices().Between(Concern::kOrder, absl::Milliseconds(100),
                                         absl::Milliseconds(500)));
    return absl::OkStatus();
  }
  return Annotate(result, name());
}

}  // namespace weft::sim::internal
