// A simulated host through all its lives: when its process runs, and how that ends.

#ifndef WEFT_NET_SIM_INTERNAL_NODE_H_
#define WEFT_NET_SIM_INTERNAL_NODE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/loop/instant.h"
#include "weft/net/sim/internal/boot.h"

namespace weft::sim::internal {

class Node {
 public:
  Node(std::shared_ptr<World> world, std::string_view name, std::function<absl::Status()> main,
       HostOptions options);
  Node(const Node&) = delete;

  Program& program() { return program_; }
  Machine& machine() const { return program_.machine; }
  const std::string& name() const { return program_.machine.name; }
  Boot* boot() const { return boots_.empty() ? nullptr : boots_.back().get(); }
  size_t starts() const { return boots_.size(); }
  // Whether it has fibers, which those of a process that has died keep for a moment.
  bool running() const { return boot() != nullptr && boot()->runtime().running(); }
  bool alive() const { return running() && !boot()->host().crashed(); }
  // Whether its process has died, as opposed to ending.
  bool dead() const { return boot() != nullptr && boot()->host().crashed(); }
  // Whether it is running, or is going to.
  bool in_service() const { return alive() || start_at_ != Instant::Never(); }
  bool paused() const { return paused_; }

  void SetOptions(HostOptions options);

  // These leave it down. The first describes what the disk lost.
  std::vector<std::string> CutPower();
  void Kill();
  void SetPaused(bool paused) { paused_ = paused && !dead(); }
  // Replaces any earlier plan. An infinite delay is never.
  void StartAfter(absl::Duration delay);
  // Whether a new life is due, and the last has ended.
  bool due() const { return start_at_ <= world_->now() && !running(); }
  Boot& Start();

  // Lets `main` exit with `cause`, an error that an injected fault gives to the host's calls, in
  // any life that begins before the fault ends.
  void Excuse(absl::Status cause, absl::Duration lasts = {});
  // The same for a fault of the disk's, whose calls fail with `error`.
  void ExcuseErrno(int error, absl::Duration lasts = {});
  size_t excused() const { return excused_; }
  bool failed() const { return boot() != nullptr && boot()->failed() && !dead(); }
  // Once it has failed: the error, unless that is only a reason to restart it.
  absl::Status Supervise();

 private:
  struct Cause {
    absl::Status error;
    Instant fault_ends;
  };

  bool WasCausedByFault(const absl::Status& failure) const;

  const std::shared_ptr<World> world_;
  Program program_;
  std::vector<std::unique_ptr<Boot>> boots_;  // Old ones stay, as events may still name them.
  std::shared_ptr<SimHost> bare_kernel_;      // Answers for the machine while it has no process.
  Instant start_at_ = Instant::Past();
  std::vector<Cause> causes_;  // Of the faults that overlap this life.
  size_t excused_ = 0;
  bool paused_ = false;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_NODE_H_
