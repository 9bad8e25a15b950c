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

Boot::Boot(const std::shared_ptr<World>& world, const Program& program)
    : host_(std::make_shared<SimHost>(world, program.machine)),
      pool_(*host_, program.options, program.file_faults) {
  world->Record(program.machine, "boot");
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
    host_->world().Record(program.machine, "exit", static_cast<int>(result_->code()));
  });
  if (!started.ok()) result_ = started;
}

// In this order, so that a fiber is already cancelled when it finds its I/O or job ended.
void Boot::Crash() {
  if (host_->crashed()) return;
  host_->world().Record(host_->machine(), "crash");
  runtime_->CancelThroughShields();
  host_->Crash();
  pool_.EndAll();
}

}  // namespace weft::sim::internal
