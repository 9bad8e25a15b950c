#include "weft/net/sim/internal/boot.h"

#include "absl/base/no_destructor.h"
#include "weft/coro/status.h"
#include "weft/loop/sim/sim_backend.h"

namespace weft::sim::internal {
namespace {

// Mapping fresh stacks would take most of a short run's time.
StackPool& SharedStacks() {
  static absl::NoDestructor<StackPool> stacks;
  return *stacks;
}

}  // namespace

Boot::Boot(const std::shared_ptr<World>& world, Program& program)
    : host_(std::make_shared<SimHost>(world, program.machine)),
      files_(*host_, pool_, program.disk, program.file_hooks),
      pool_(*host_, program.options, files_, SharedStacks()) {
  world->Record(program.machine, {nullptr, world->now()}, "start", nullptr);
  std::vector<Loop*> loops(program.options.loops);
  for (Loop*& loop : loops)
    loop = loops_.emplace_back(std::make_unique<Loop>(std::make_unique<SimBackend>(host_))).get();
  runtime_.emplace(RuntimeOptions{.loops = loops.size(), .stack_size = program.options.stack_size},
                   loops, pool_, static_cast<ReadyOrder*>(this), &SharedStacks());
  const absl::Status started = runtime_->StartMain([this, &program]() noexcept {
    const CancelOn block(terminate_);
    const absl::Status status = CatchExceptions(program.main);
    result_ = host_->crashed() || (terminate_.cancelled() && absl::IsCancelled(status))
                  ? absl::OkStatus()
                  : status;
    if (host_->crashed()) return;
    host_->world().Record(
        program.machine, {nullptr, host_->world().now()}, result_.ok() ? "exit" : "exit with",
        result_.ok() ? nullptr
                     : MakeLabel(status.ToString(absl::StatusToStringMode::kWithNoExtraData)));
  });
  if (!started.ok()) result_ = started;
}

// In this order, so that a fiber is already cancelled when it finds its I/O or job ended.
void Boot::Crash() {
  if (host_->crashed()) return;
  runtime_->CancelThroughShields();
  host_->Crash();
  files_.CloseAll();
  pool_.EndAll();
}

std::shared_ptr<SimHost> Boot::Kill() {
  runtime_->CancelThroughShields();
  std::shared_ptr<SimHost> successor = host_->Kill();
  files_.CloseAll();
  pool_.EndAll();
  return successor;
}

}  // namespace weft::sim::internal
