// Injects a seed's own mix of faults, and takes them back.
//
// Faults follow the hosts' activity, not only the clock, so a test of a few milliseconds meets as
// many as one of a minute. They grow rarer, so that any work can end.

#ifndef WEFT_NET_SIM_INTERNAL_MIXER_H_
#define WEFT_NET_SIM_INTERNAL_MIXER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/loop/instant.h"
#include "weft/net/sim/internal/engine.h"

namespace weft::sim::internal {

class Mixer : public std::enable_shared_from_this<Mixer> {
 public:
  // Make it with std::make_shared.
  Mixer(Engine& engine, const FaultMix& mix);

  // Fails if there is no fault that it could inject.
  absl::Status Begin();
  // In half the seeds, so that what was acknowledged last is put to the test too.
  void MaybeCutAllPower();
  void Heal();

 private:
  using Injector = void (Mixer::*)(Node& node);
  using Trigger = std::function<void(const std::string& when)>;

  std::string NameOf(uint64_t slot) const;
  uint64_t Draw(uint64_t bound) { return choices_.Below(Concern::kPlan, bound); }
  Node& DrawPeer(const Node& node);
  void Schedule();
  void Poll();
  void Record(const Node& node, std::string_view what);
  // Calls `undo` when the fault's time is up. Returns false, and does not, if `resource` has one.
  bool Hold(std::string resource, std::function<void()> undo);
  void BeforeFileCall(Node& node, std::string_view call, uint64_t count,
                      std::function<int(const FileCall&)> act);
  bool MayUseDisk(Node& node) const;
  void AtDrawnMoment(Node& node, const Trigger& trigger);
  void CutPower(const std::string& name, Node& node, bool all, absl::Duration down,
                const std::string& when);

  void InjectPowerCut(Node& node);
  void InjectKill(Node& node);
  void InjectPause(Node& node);
  void InjectPartition(Node& node);
  void InjectReset(Node& node);
  void InjectBadLink(Node& node);
  void InjectClock(Node& node);
  void InjectDiskError(Node& node);
  void InjectFullDisk(Node& node);
  void InjectSlowDisk(Node& node);

  Engine& engine_;
  World& world_ = engine_.world();
  Choices& choices_ = world_.choices();
  const FaultMix mix_;
  uint64_t round_ = 0;  // Among the run's mixes.
  std::vector<Node*> victims_;
  std::vector<Injector> bag_;  // Each kind as often as its weight.

  uint64_t usual_turns_ = 0;  // Between faults.
  absl::Duration usual_gap_;
  uint64_t slot_ = 0;  // The next fault's number, or that of the one being injected.
  uint64_t scheduled_ = 0;
  uint64_t turns_left_ = 0;
  Instant due_;
  absl::Duration duration_;  // Of the one being injected.

  std::map<std::string, std::function<void()>> held_;
  std::vector<std::pair<Node*, uint64_t>> hooks_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_MIXER_H_
