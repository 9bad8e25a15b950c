// Runs a simulation's hosts: it starts and supervises them, gives their loops turns, and answers
// their probes.

#ifndef WEFT_NET_SIM_INTERNAL_ENGINE_H_
#define WEFT_NET_SIM_INTERNAL_ENGINE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/probes.h"
#include "weft/loop/instant.h"
#include "weft/net/sim/internal/faults.h"
#include "weft/net/sim/internal/node.h"

namespace weft::sim::internal {

inline constexpr std::string_view kTestHost = "test";
// For hosts to start in, before the test and after a mix of faults.
inline constexpr absl::Duration kHeadStart = absl::Seconds(1);

// By name, whether a state that must be reached has been.
using States = std::map<std::string, bool, std::less<>>;

class Engine final : private ProbeListener {
 public:
  Engine(Scenario scenario, const Options& options);

  const Scenario& scenario() const { return scenario_; }
  World& world() const { return *world_; }
  FaultLog& faults() { return faults_; }
  States& states() { return states_; }
  std::deque<Node>& nodes() { return nodes_; }
  bool AnyRunning() const { return std::ranges::any_of(nodes_, &Node::running); }

  void Add(std::string_view name, std::function<absl::Status()> main, HostOptions options);
  Node& Get(std::string_view name);
  // Returns its number among the node's file hooks.
  uint64_t AddFileHook(Node& node, FileHooks::mapped_type hook);
  absl::Status Run(absl::FunctionRef<absl::Status()> test, HostOptions options);

  // For a mix of faults. `poll` is called before each turn, until the mix ends.
  uint64_t BeginMix(std::function<void()> poll);
  void EndMix();

 private:
  struct HostLoop {
    Loop* loop;
    Node* node;
    const Boot* boot;
    uint64_t life;
  };
  struct Point {
    uint64_t key = 0;
    double probability = 0;
    uint64_t visits = 0;
  };

  Node* Find(std::string_view name);
  absl::Status RunUntil(absl::FunctionRef<bool()> done);
  void Start(Node& node);
  Instant NextTime() const;
  bool Step(Instant limit);
  void BeginShutdown();
  void Unwind();
  std::string WithDump(std::string text) const;
  std::shared_ptr<const Actor> FindActor();

  bool OnFaultPoint(std::string_view name) override;
  void OnInjectedFailure(const absl::Status& failure) override;
  void OnSometimes(std::string_view name, bool reached) override;
  void OnTrace(std::string line) override;

  const Scenario scenario_;
  const Options options_;
  const std::shared_ptr<World> world_;
  FaultLog faults_{*world_, scenario_};
  std::deque<Node> nodes_;
  std::vector<HostLoop> loops_;
  std::vector<const HostLoop*> ready_;
  HostLoop current_{};  // The one that has the turn.
  int busy_turns_ = 0;
  uint64_t lives_ = 0;
  uint64_t hooks_ = 0;
  uint64_t mixes_ = 0;
  std::function<void()> poll_mix_;
  bool healed_ = false;  // Fault points are off.
  bool shutting_down_ = false;
  std::map<std::string, Point, std::less<>> points_;
  States states_;
  std::array<std::shared_ptr<const Actor>, 64> actors_;  // A cache.
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_ENGINE_H_
