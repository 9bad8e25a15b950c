#include "weft/net/sim/internal/engine.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/dump.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/queue/require.h"

namespace weft::sim::internal {
namespace {

// For crashed hosts' fibers to end in. Only one that ignores cancellation needs more.
constexpr int kTurnsToUnwind = 100'000;
// In a row, with no moment at which every host was waiting.
constexpr int kMaxBusyTurns = 20'000;

}  // namespace

Engine::Engine(Scenario scenario, const Options& options)
    : scenario_(std::move(scenario)),
      options_(options),
      world_(std::make_shared<World>(scenario_.seed, options.network, scenario_.variation)) {
  Add(kTestHost, nullptr, {});
}

Node* Engine::Find(std::string_view name) {
  const auto found = std::ranges::find(nodes_, name, &Node::name);
  return found == nodes_.end() ? nullptr : &*found;
}

void Engine::Add(std::string_view name, std::function<absl::Status()> main, HostOptions options) {
  WEFT_REQUIRE(!name.empty() && Find(name) == nullptr,
               "each simulated host needs a name of its own, and not \"test\"");
  nodes_.emplace_back(world_, name, std::move(main), std::move(options));
}

Node& Engine::Get(std::string_view name) {
  Node* const node = Find(name);
  WEFT_REQUIRE(node != nullptr, absl::StrCat("the simulation has no host named ", name).c_str());
  return *node;
}

uint64_t Engine::AddFileHook(Node& node, FileHooks::mapped_type hook) {
  node.program().file_hooks.emplace(++hooks_, std::move(hook));
  return hooks_;
}

uint64_t Engine::BeginMix(std::function<void()> poll) {
  WEFT_REQUIRE(
      !poll_mix_ && ProbeListener::current == this && current_.node == &nodes_.front() && InFiber(),
      "WithFaults is called by the function that Run was given, one at a time");
  poll_mix_ = std::move(poll);
  healed_ = false;
  return mixes_++;
}

void Engine::EndMix() {
  poll_mix_ = nullptr;
  healed_ = true;
}

absl::Status Engine::Run(absl::FunctionRef<absl::Status()> test, HostOptions options) {
  Node& tester = nodes_.front();
  WEFT_REQUIRE(tester.boot() == nullptr && Loop::Current() == nullptr,
               "a simulation is run once, outside any fiber");
  WEFT_REQUIRE(!options.restart_on_error, "the test's own host cannot restart");
  tester.SetOptions(std::move(options));
  tester.program().main = test;
  world_->find_actor = [this] { return FindActor(); };
  const absl::Cleanup detach = [this] {
    world_->find_actor = nullptr;
    for (Node& node : nodes_) node.program().file_hooks.clear();
  };
  absl::Status status = RunUntil([&] { return tester.boot() != nullptr && !tester.running(); });
  if (status.ok()) {
    BeginShutdown();
    status = RunUntil([&] { return !AnyRunning(); });
  }
  Unwind();
  return status;
}

void Engine::BeginShutdown() {
  healed_ = shutting_down_ = true;
  for (Node& node : nodes_) {
    node.SetPaused(false);
    if (node.boot() != nullptr) node.boot()->Terminate();
    for (const Node& other : nodes_) world_->SetCut(node.machine(), other.machine(), false);
  }
}

absl::Status Engine::RunUntil(absl::FunctionRef<bool()> done) {
  const Instant limit = Instant() + options_.time_limit;
  for (;;) {
    if (!world_->unsupported().empty())
      return absl::UnimplementedError(WithDump(world_->unsupported()));
    for (Node& node : nodes_) {
      if (node.failed()) WEFT_RETURN_IF_ERROR(node.Supervise());
      if (node.due() && !shutting_down_) Start(node);
    }
    if (done()) return absl::OkStatus();
    if (busy_turns_ >= kMaxBusyTurns)
      return absl::DeadlineExceededError(WithDump("livelock: fibers keep running, and never wait"));
    if (!Step(limit)) {
      return absl::DeadlineExceededError(WithDump(
          NextTime() == Instant::Never()
              ? "deadlock: nothing can ever run again"
              : absl::StrCat("the virtual time limit of ", options_.time_limit, " has passed")));
    }
  }
}

void Engine::Start(Node& node) {
  const Boot* const boot = &node.Start();
  std::erase_if(loops_, [](const HostLoop& old) {
    return old.boot->host().crashed() && !old.boot->runtime().running() &&
           old.loop->NextDeadline() == Instant::Never();
  });
  ++lives_;
  for (const auto& loop : boot->loops()) loops_.push_back({loop.get(), &node, boot, lives_});
}

Instant Engine::NextTime() const {
  Instant next = world_->NextEvent();
  for (const HostLoop& entry : loops_) {
    if (next <= world_->now()) break;
    if (!entry.node->paused()) next = std::min(next, entry.loop->NextDeadline());
  }
  return std::max(next, world_->now());
}

// Goes to when something next happens, and gives a turn to one of the loops that then have work.
bool Engine::Step(Instant limit) {
  const Instant next = NextTime();
  if (next > limit || next == Instant::Never()) return false;
  busy_turns_ = next > world_->now() ? 0 : busy_turns_ + 1;
  // A fiber that polls with Yield must get to the moment that it is waiting for.
  if (busy_turns_ > kMaxBusyTurns / 50) world_->Spend(1'000'000);
  world_->AdvanceTo(std::max(next, world_->now()));
  if (poll_mix_) poll_mix_();
  ready_.clear();
  for (const HostLoop& entry : loops_) {
    if (entry.loop->NextDeadline() <= world_->now() && !entry.node->paused())
      ready_.push_back(&entry);
  }
  if (ready_.empty()) return true;
  current_ = *ready_[world_->choices().Below(Concern::kOrder, ready_.size())];
  ProbeListener::current = this;
  current_.loop->RunNoWait();
  ProbeListener::current = nullptr;
  return true;
}

// The disks are left as they are, for the test to look at.
void Engine::Unwind() {
  if (!AnyRunning()) return;
  EndMix();
  for (Node& node : nodes_) {
    node.SetPaused(false);
    if (node.boot() != nullptr) node.boot()->Crash();
  }
  for (int turn = 0; turn < kTurnsToUnwind && AnyRunning() && Step(Instant::Never()); ++turn) {
  }
}

std::string Engine::WithDump(std::string text) const {
  absl::StrAppend(&text, ", at ", world_->now() - Instant());
  for (const Node& node : nodes_) {
    if (node.running())
      absl::StrAppend(&text, "\nhost ", node.name(), node.paused() ? " (paused): " : ": ",
                      DumpStoppedFibers(node.boot()->runtime()));
  }
  return text;
}

std::shared_ptr<const Actor> Engine::FindActor() {
  if (!InFiber()) return nullptr;
  const uint64_t id = CurrentFiberId();
  std::shared_ptr<const Actor>& cached = actors_[(id + 19 * current_.life) % actors_.size()];
  if (cached == nullptr || cached->id != id || cached->life != current_.life) {
    const std::string name = CurrentFiberName();
    cached = std::make_shared<const Actor>(Actor{
        current_.life, id,
        name.empty() ? absl::StrCat("fiber ", id) : absl::StrCat("fiber ", id, " (", name, ")")});
  }
  return cached;
}

bool Engine::OnFaultPoint(std::string_view name) {
  if (healed_ || current_.boot->host().crashed()) return false;
  Choices& choices = world_->choices();
  auto found = points_.find(name);
  if (found == points_.end()) {
    constexpr double kProbabilities[] = {0, 0, 0, 0.02, 0.1, 0.5};
    const uint64_t key = static_cast<uint32_t>(absl::ComputeCrc32c(name));
    choices.Plan(~(key << 32));
    found = points_
                .emplace(
                    name,
                    Point{key,
                          kProbabilities[choices.Below(Concern::kPlan, std::size(kProbabilities))]})
                .first;
  }
  Point& point = found->second;
  choices.Plan(~(point.key << 32) - ++point.visits);
  if (!choices.Chance(Concern::kPlan, point.probability)) return false;
  std::string fault = absl::StrCat("p", absl::Hex(point.key), ".", point.visits);
  if (!faults_.Allows(fault)) return false;
  faults_.Add(std::move(fault), current_.node->machine(),
              absl::StrCat("fault point \"", name, "\""));
  return true;
}

void Engine::OnInjectedFailure(const absl::Status& failure) {
  if (current_.node != &nodes_.front()) current_.node->Excuse(failure);
}

void Engine::OnSometimes(std::string_view name, bool reached) {
  if (current_.boot->host().crashed()) return;
  auto found = states_.find(name);
  if (found == states_.end()) found = states_.emplace(name, false).first;
  if (reached && !std::exchange(found->second, true))
    OnTrace(absl::StrCat("reached \"", name, "\""));
}

void Engine::OnTrace(std::string line) {
  if (!current_.boot->host().crashed())
    world_->Record(current_.node->machine(), world_->caller(), "", MakeLabel(std::move(line)));
}

}  // namespace weft::sim::internal
