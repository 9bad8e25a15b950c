// One life of a simulated host: its sockets, files, loops, pool and runtime, and the run of its
// `main`.

#ifndef WEFT_NET_SIM_INTERNAL_BOOT_H_
#define WEFT_NET_SIM_INTERNAL_BOOT_H_

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "weft/coro/cancel.h"
#include "weft/coro/runtime.h"
#include "weft/loop/loop.h"
#include "weft/loop/sim/sim_host.h"
#include "weft/net/sim/internal/disk/sim_files.h"
#include "weft/net/sim/internal/sim_pool.h"

namespace weft::sim::internal {

// What outlasts a process.
struct Program {
  Machine& machine;
  std::function<absl::Status()> main;
  HostOptions options;
  Disk disk;
  FileHooks file_hooks;
  std::vector<uint64_t> rules;  // The hooks that FailFiles added.
};

class Boot final : private ReadyOrder {
 public:
  Boot(const std::shared_ptr<World>& world, Program& program);

  SimHost& host() const { return *host_; }
  const Runtime& runtime() const { return *runtime_; }
  const std::vector<std::unique_ptr<Loop>>& loops() const { return loops_; }
  // What `main` ended with. A crash or Terminate is not a failure.
  const absl::Status& result() const { return result_; }
  bool failed() const { return !result_.ok(); }

  void Terminate() { terminate_.Cancel(); }
  // These end the process, as SimHost's do. Its fibers are then cancelled, through their shields.
  void Crash();
  std::shared_ptr<SimHost> Kill();

 private:
  size_t Pick(size_t ready) override {
    return host_->world().choices().Below(Concern::kOrder, ready);
  }

  const std::shared_ptr<SimHost> host_;
  std::vector<std::unique_ptr<Loop>> loops_;
  SimFiles files_;
  SimPool pool_;
  std::optional<Runtime> runtime_;
  const CancelHandle terminate_;
  absl::Status result_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_BOOT_H_
