#include "weft/net/sim/simulation.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/dump.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/sim/internal/boot.h"

namespace weft::sim {
namespace {

constexpr absl::Duration kHeadStart = absl::Seconds(1);
// For crashed hosts' fibers to end in. Only one that ignores cancellation needs more.
constexpr int kTurnsToUnwind = 100'000;
// In a row, with no moment at which every host was waiting.
constexpr int kMaxBusyTurns = 20'000;

}  // namespace

class Simulation::State {
 public:
  struct Node {
    bool running() const { return boot != nullptr && boot->runtime().running(); }

    internal::Program program;
    internal::Boot* boot = nullptr;  // The latest.
    bool wants_boot = true;
  };

  State(uint64_t seed, const Options& options)
      : seed_(seed), options_(options), world_(std::make_shared<World>(seed, options.network)) {
    Add(kTestHost, nullptr, {});
  }

  uint64_t seed() const { return seed_; }
  World& world() const { return *world_; }
  bool AnyRunning() const { return std::ranges::any_of(nodes_, &Node::running); }

  void Add(std::string_view name, std::function<absl::Status()> main, HostOptions options) {
    WEFT_REQUIRE(!name.empty() && Find(name) == nullptr,
                 "each simulated host needs a name of its own, and not \"test\"");
    nodes_.push_back(
        {{world_->AddMachine(std::string(name)), std::move(main), std::move(options)}});
  }

  Node& Get(std::string_view name) {
    Node* const node = Find(name);
    WEFT_REQUIRE(node != nullptr, absl::StrCat("the simulation has no host named ", name).c_str());
    return *node;
  }

  absl::Status Run(absl::FunctionRef<absl::Status()> test, HostOptions options) {
    Node& tester = nodes_.front();
    WEFT_REQUIRE(tester.boot == nullptr && Loop::Current() == nullptr,
                 "a simulation is run once, outside any fiber");
    tester.program.options = std::move(options);
    tester.program.main = [test] {
      WEFT_RETURN_IF_ERROR(Sleep(kHeadStart));
      return test();
    };
    absl::Status status = RunUntil([&] { return tester.boot != nullptr && !tester.running(); });
    if (status.ok()) {
      for (Node& node : nodes_) {
        node.wants_boot = false;
        if (node.boot != nullptr) node.boot->Terminate();
        for (const Node& other : nodes_)
          world_->SetPartitioned(node.program.machine, other.program.machine, false);
      }
      status = RunUntil([&] { return !AnyRunning(); });
    }
    Unwind();
    return status;
  }

 private:
  Node* Find(std::string_view name) {
    const auto found = std::ranges::find_if(
        nodes_, [&](const Node& node) { return node.program.machine.name == name; });
    return found == nodes_.end() ? nullptr : &*found;
  }

  template <typename Done>
  absl::Status RunUntil(Done done) {
    const Instant limit = Instant() + options_.time_limit;
    for (;;) {
      if (!world_->unsupported().empty())
        return absl::UnimplementedError(WithDump(world_->unsupported()));
      for (Node& node : nodes_) {
        if (node.boot != nullptr && node.boot->result() && !node.boot->result()->ok()) {
          const absl::Status& failure = *node.boot->result();
          absl::Status named(failure.code(),
                             absl::StrCat(node.program.machine.name, ": ", failure.message()));
          failure.ForEachPayload(
              [&](std::string_view key, const absl::Cord& value) { named.SetPayload(key, value); });
          return named;
        }
        if (!node.wants_boot || node.running()) continue;
        node.wants_boot = false;
        node.boot = &boots_.emplace_back(world_, node.program);
        for (const auto& loop : node.boot->loops())
          loops_.push_back({loop.get(), &node.program.machine});
      }
      if (done()) return absl::OkStatus();
      if (busy_turns_ >= kMaxBusyTurns)
        return absl::DeadlineExceededError(
            WithDump("livelock: fibers keep running, and never wait"));
      if (!Step(limit)) {
        return absl::DeadlineExceededError(WithDump(
            NextTime() == Instant::Never()
                ? "deadlock: nothing can ever run again"
                : absl::StrCat("the virtual time limit of ", options_.time_limit, " has passed")));
      }
    }
  }

  Instant NextTime() const {
    Instant next = world_->NextEvent();
    for (const HostLoop& entry : loops_) next = std::min(next, entry.loop->NextDeadline());
    return std::max(next, world_->now());
  }

  // Goes to when something next happens, and gives a turn to one of the loops that then have work.
  bool Step(Instant limit) {
    const Instant next = NextTime();
    if (next > limit || next == Instant::Never()) return false;
    busy_turns_ = next > world_->now() ? 0 : busy_turns_ + 1;
    // A fiber that polls with Yield must get to the moment that it is waiting for.
    if (busy_turns_ > kMaxBusyTurns / 50) world_->Spend(1'000'000);
    world_->AdvanceTo(std::max(next, world_->now()));
    ready_.clear();
    for (const HostLoop& entry : loops_) {
      if (entry.loop->NextDeadline() <= world_->now()) ready_.push_back(entry);
    }
    if (ready_.empty()) return true;
    const HostLoop chosen = ready_[world_->Below(ready_.size())];
    world_->Record(*chosen.machine, "turn");
    chosen.loop->RunNoWait();
    return true;
  }

  void Unwind() {
    if (!AnyRunning()) return;
    for (internal::Boot& boot : boots_) boot.Crash();
    for (int turn = 0; turn < kTurnsToUnwind && AnyRunning() && Step(Instant::Never()); ++turn) {
    }
  }

  std::string WithDump(std::string text) const {
    absl::StrAppend(&text, ", at ", world_->now() - Instant());
    for (const Node& node : nodes_) {
      if (node.running())
        absl::StrAppend(&text, "\nhost ", node.program.machine.name, ": ",
                        DumpStoppedFibers(node.boot->runtime()));
    }
    return text;
  }

  struct HostLoop {
    Loop* loop;
    const Machine* machine;
  };

  const uint64_t seed_;
  const Options options_;
  const std::shared_ptr<World> world_;
  std::deque<Node> nodes_;
  std::deque<internal::Boot> boots_;  // Old ones stay, as events may still name them.
  std::vector<HostLoop> loops_;
  std::vector<HostLoop> ready_;
  int busy_turns_ = 0;
};

Simulation::Simulation(uint64_t seed, const Options& options)
    : state_(std::make_unique<State>(seed, options)) {}

Simulation::~Simulation() {
  if (!state_->AnyRunning()) return;
  // Fibers that even a crash could not end, as in a deadlock of mutexes, cannot be destroyed.
  static constinit std::mutex mutex;
  static absl::NoDestructor<std::vector<std::unique_ptr<State>>> stuck;
  const std::lock_guard lock(mutex);
  stuck->push_back(std::move(state_));
}

uint64_t Simulation::seed() const { return state_->seed(); }

void Simulation::AddHost(std::string_view name, std::function<absl::Status()> main,
                         HostOptions options) {
  state_->Add(name, std::move(main), std::move(options));
}

absl::Status Simulation::Run(absl::FunctionRef<absl::Status()> test, HostOptions options) {
  return state_->Run(test, std::move(options));
}

void Simulation::Partition(std::string_view a, std::string_view b) {
  state_->world().SetPartitioned(state_->Get(a).program.machine, state_->Get(b).program.machine,
                                 true);
}

void Simulation::Heal(std::string_view a, std::string_view b) {
  state_->world().SetPartitioned(state_->Get(a).program.machine, state_->Get(b).program.machine,
                                 false);
}

void Simulation::SetLink(std::string_view a, std::string_view b, const Link& link) {
  state_->world().SetLink(state_->Get(a).program.machine, state_->Get(b).program.machine, link);
}

void Simulation::ResetConnections(std::string_view a, std::string_view b) {
  const Machine& first = state_->Get(a).program.machine;
  const Machine& second = state_->Get(b).program.machine;
  state_->world().Record(first, "reset connections with host",
                         static_cast<int64_t>(second.index + 1));
  if (first.host != nullptr) first.host->ResetConnectionsTo(second);
  if (second.host != nullptr) second.host->ResetConnectionsTo(first);
}

void Simulation::Crash(std::string_view host) {
  WEFT_REQUIRE(host != kTestHost, "the test's own host cannot crash");
  State::Node& node = state_->Get(host);
  node.wants_boot = false;
  if (node.boot != nullptr) node.boot->Crash();
}

void Simulation::Restart(std::string_view host) {
  Crash(host);
  state_->Get(host).wants_boot = true;
}

void Simulation::FailFiles(std::string_view host, FileFault fault) {
  constexpr std::string_view kCalls[] = {
      "",       "open",   "read",  "write", "sync",    "close",    "truncate", "stat",
      "rename", "unlink", "mkdir", "rmdir", "symlink", "readlink", "list",     "chmod"};
  WEFT_REQUIRE(std::ranges::count(kCalls, fault.call) == 1,
               absl::StrCat("there is no file call named ", fault.call).c_str());
  state_->Get(host).program.file_faults.push_back(std::move(fault));
}

void Simulation::MendFiles(std::string_view host) { state_->Get(host).program.file_faults.clear(); }

uint64_t Simulation::Random(uint64_t bound) { return state_->world().Below(bound); }

SocketAddress Simulation::AddressOf(std::string_view host, uint16_t port) const {
  return WithPort(state_->Get(host).program.machine.v4, port);
}

size_t Simulation::OpenSockets(std::string_view host) const {
  const internal::Boot* const boot = state_->Get(host).boot;
  return boot != nullptr ? boot->host().open_sockets() : 0;
}

absl::Duration Simulation::Elapsed() const { return state_->world().now() - Instant(); }
std::string Simulation::Trace() const { return state_->world().Trace(); }

}  // namespace weft::sim
