#include "weft/net/sim/internal/mixer.h"

#include <algorithm>
#include <cerrno>
#include <deque>
#include <memory>

#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"

namespace weft::sim::internal {
namespace {

// More than any run has.
constexpr uint64_t kMaxSlots = 2000;

std::string Rounded(absl::Duration time) {
  return absl::FormatDuration(absl::Trunc(time, absl::Milliseconds(1)));
}

}  // namespace

Mixer::Mixer(Engine& engine, const FaultMix& mix) : engine_(engine), mix_(mix) {}

absl::Status Mixer::Begin() {
  if (mix_.longest < absl::Milliseconds(1) || mix_.longest == absl::InfiniteDuration())
    return InvalidInput("FaultMix::longest is at least 1 ms, and finite");
  for (const std::string& name : mix_.hosts) victims_.push_back(&engine_.Get(name));
  for (Node& node : engine_.nodes()) {
    if (mix_.hosts.empty()) victims_.push_back(&node);
  }
  std::erase(victims_, &engine_.nodes().front());
  if (victims_.empty()) return InvalidInput("WithFaults needs a host other than the test's own");

  const std::pair<bool, Injector> kinds[] = {
      {mix_.power_cuts, &Mixer::InjectPowerCut}, {mix_.kills, &Mixer::InjectKill},
      {mix_.pauses, &Mixer::InjectPause},        {mix_.partitions, &Mixer::InjectPartition},
      {mix_.resets, &Mixer::InjectReset},        {mix_.bad_links, &Mixer::InjectBadLink},
      {mix_.clocks, &Mixer::InjectClock},        {mix_.disk_errors, &Mixer::InjectDiskError},
      {mix_.full_disks, &Mixer::InjectFullDisk}, {mix_.slow_disks, &Mixer::InjectSlowDisk}};
  if (std::ranges::none_of(kinds, [](const auto& kind) { return kind.first; }))
    return InvalidInput("the FaultMix has no kind of fault");

  round_ = engine_.BeginMix([this] { Poll(); });
  // With few kinds in a run, one kind can strike often, and the others do not hide what it did.
  choices_.Plan(round_ << 32 | UINT32_MAX);
  while (bag_.empty()) {
    for (const auto& [allowed, inject] : kinds) {
      // A power cut is what shows most bugs of the disk's other faults.
      const bool favoured = inject == &Mixer::InjectPowerCut;
      if (allowed && Draw(4) < (favoured ? 3 : 2))
        bag_.insert(bag_.end(), (1 + Draw(4)) * (favoured ? 2 : 1), inject);
    }
  }
  usual_turns_ = uint64_t{16} << choices_.Below(Concern::kPace, 6);
  usual_gap_ = choices_.AnyScale(Concern::kPace, absl::Milliseconds(250), absl::Seconds(4));
  Schedule();
  return absl::OkStatus();
}

std::string Mixer::NameOf(uint64_t slot) const {
  return round_ == 0 ? absl::StrCat("m", slot) : absl::StrCat("m", slot, "-", round_);
}

void Mixer::Schedule() {
  ++slot_;
  // Without the faults that held it up, the work may end before a late one's usual turn.
  if (engine_.scenario().variation % 2 == 1) {
    while (slot_ < kMaxSlots && !engine_.faults().Allows(NameOf(slot_))) ++slot_;
  }
  const uint64_t growth = 1 + scheduled_ * scheduled_ / 64;
  ++scheduled_;
  // Some come on the heels of the last, or of the start, to meet a host while it recovers.
  const bool at_once = choices_.Below(Concern::kPace, scheduled_ == 1 ? 2 : 4) == 0;
  turns_left_ = 1 + (at_once ? 0 : choices_.Below(Concern::kPace, 2 * usual_turns_ * growth));
  const absl::Duration gap = choices_.Between(Concern::kPace, {}, 2 * growth * usual_gap_);
  due_ = world_.now() + gap;
  world_.After(gap, [] {});  // So that the clock stops there.
}

void Mixer::Poll() {
  if (--turns_left_ > 0 && world_.now() < due_) return;
  if (engine_.faults().Allows(NameOf(slot_))) {
    choices_.Plan(round_ << 32 | slot_);
    const Injector inject = bag_[Draw(bag_.size())];
    Node* const drawn = victims_[Draw(victims_.size())];
    const auto down = std::ranges::find_if(
        victims_, [](const Node* host) { return host->dead() && host->in_service(); });
    Node& node = Draw(2) == 0 && down != victims_.end() ? **down : *drawn;
    duration_ = choices_.AnyScale(Concern::kPlan, absl::Milliseconds(1), mix_.longest);
    if (node.in_service()) (this->*inject)(node);
  }
  Schedule();
}

void Mixer::MaybeCutAllPower() {
  choices_.Plan(round_ << 32);
  if (mix_.power_cuts && Draw(2) == 0 && engine_.faults().Allows(NameOf(0)))
    CutPower(NameOf(0), *victims_.front(), true, {}, " at the end");
}

void Mixer::Heal() {
  engine_.EndMix();
  for (const auto& [node, hook] : std::exchange(hooks_, {})) node->program().file_hooks.erase(hook);
  for (const auto& [resource, held] : std::exchange(held_, {})) held();
  for (Node* node : victims_) {
    if (node->dead() && node->in_service()) node->StartAfter({});
  }
  world_.Note(engine_.nodes().front().machine(), "all faults of the mix have healed");
}

Node& Mixer::DrawPeer(const Node& node) {
  std::deque<Node>& nodes = engine_.nodes();
  return nodes[(node.machine().index + 1 + Draw(nodes.size() - 1)) % nodes.size()];
}

void Mixer::Record(const Node& node, std::string_view what) {
  engine_.faults().Add(NameOf(slot_), node.machine(),
                       absl::StrCat(what, " for ", Rounded(duration_)));
}

bool Mixer::Hold(std::string resource, std::function<void()> undo) {
  if (held_.contains(resource)) return false;
  held_[resource] = std::move(undo);
  world_.After(duration_, [weak = weak_from_this(), resource = std::move(resource)] {
    const std::shared_ptr<Mixer> self = weak.lock();
    if (self == nullptr) return;
    if (const auto held = self->held_.extract(resource); !held.empty()) held.mapped()();
  });
  return true;
}

// Acts once, on the `count`th call named `call`, or of any name but those that cannot fail.
void Mixer::BeforeFileCall(Node& node, std::string_view call, uint64_t count,
                           std::function<int(const FileCall&)> act) {
  auto hook = [call, count, act = std::move(act)](const FileCall& next) mutable {
    const std::string_view name = next.name;
    const bool counts = call.empty() ? name != "unlock" : name == call;
    if (count == 0 || !counts) return 0;
    return --count == 0 ? act(next) : 0;
  };
  hooks_.emplace_back(&node, engine_.AddFileHook(node, std::move(hook)));
}

bool Mixer::MayUseDisk(Node& node) const {
  return node.program().disk.tree().root() != nullptr ||
         world_.now() < Instant() + absl::Milliseconds(10);
}

// The moments that matter most last microseconds, and a draw of the time would seldom hit one.
void Mixer::AtDrawnMoment(Node& node, const Trigger& trigger) {
  const uint64_t moment = Draw(3);
  if (moment == 0 || !MayUseDisk(node)) return trigger("");
  const uint64_t count = 1 + choices_.Below(Concern::kPace, moment == 1 ? 3 : 12);
  BeforeFileCall(node, moment == 1 ? "sync" : "", count, [trigger](const FileCall& call) {
    trigger(absl::StrCat(" before ", call.name, " ", *call.path));
    return 0;
  });
  if (node.program().disk.tree().root() != nullptr) return;
  // It may turn out to have no files.
  world_.After(absl::Milliseconds(10),
               [weak = weak_from_this(), &node, trigger, hook = hooks_.back().second] {
                 if (!weak.expired() && node.program().disk.tree().root() == nullptr &&
                     node.program().file_hooks.erase(hook) > 0)
                   trigger("");
               });
}

void Mixer::CutPower(const std::string& name, Node& node, bool all, absl::Duration down,
                     const std::string& when) {
  all = all && victims_.size() > 1;
  engine_.faults().Add(name, node.machine(),
                       absl::StrCat("power cut", all ? " on all hosts" : "", when,
                                    down > absl::ZeroDuration() ? ", for " + Rounded(down) : ""));
  for (Node* victim : victims_) {
    if ((!all && victim != &node) || !victim->in_service()) continue;
    engine_.faults().AddDetails(victim->machine(), victim->CutPower());
    victim->StartAfter(down);
  }
}

void Mixer::InjectPowerCut(Node& node) {
  const bool all = Draw(3) == 0;
  AtDrawnMoment(node, [this, &node, all, name = NameOf(slot_), down = duration_](
                          const std::string& when) { CutPower(name, node, all, down, when); });
}

void Mixer::InjectKill(Node& node) {
  AtDrawnMoment(node,
                [this, &node, name = NameOf(slot_), down = duration_](const std::string& when) {
                  if (!node.alive()) return;
                  engine_.faults().Add(name, node.machine(),
                                       absl::StrCat("killed", when, ", for ", Rounded(down)));
                  node.Kill();
                  node.StartAfter(down);
                });
}

void Mixer::InjectPause(Node& node) {
  auto resume = [this, &node] {
    if (node.paused()) world_.Note(node.machine(), "resumed");
    node.SetPaused(false);
  };
  if (!node.alive() || node.paused() || !Hold("pause " + node.name(), resume)) return;
  Record(node, "paused");
  node.SetPaused(true);
}

void Mixer::InjectPartition(Node& node) {
  const Node* const only = Draw(2) == 0 ? &DrawPeer(node) : nullptr;
  const uint64_t ways = Draw(4);
  const bool out = ways != 0;
  const bool in = ways != 1;
  std::vector<std::pair<const Machine*, const Machine*>> cuts;
  for (const Node& other : engine_.nodes()) {
    if (only != nullptr && &other != only) continue;
    if (out && world_.SetCut(node.machine(), other.machine(), true))
      cuts.emplace_back(&node.machine(), &other.machine());
    if (in && world_.SetCut(other.machine(), node.machine(), true))
      cuts.emplace_back(&other.machine(), &node.machine());
  }
  if (cuts.empty()) return;
  const std::string whom = only != nullptr ? only->name() : "any host";
  Record(node, absl::StrCat(!in    ? "cannot send to "
                            : !out ? "cannot hear from "
                                   : "partitioned from ",
                            whom));
  Hold("partition " + NameOf(slot_), [this, &node, cuts, whom] {
    world_.Note(node.machine(), "healed with " + whom);
    for (const auto& [from, to] : cuts) world_.SetCut(*from, *to, false);
  });
}

void Mixer::InjectReset(Node& node) {
  const Node& peer = DrawPeer(node);
  engine_.faults().Add(NameOf(slot_), node.machine(),
                       "connections with " + peer.name() + " are reset");
  world_.ResetConnections(node.machine(), peer.machine());
}

void Mixer::InjectBadLink(Node& node) {
  const Machine& a = node.machine();
  const Machine& b = DrawPeer(node).machine();
  const Link old = world_.LinkBetween(a, b);
  if (!Hold(absl::StrCat("link ", std::min(a.index, b.index), " ", std::max(a.index, b.index)),
            [this, &a, &b, old] { world_.SetLink(a, b, old); }))
    return;
  const absl::Duration delay =
      choices_.AnyScale(Concern::kPlan, absl::Milliseconds(4), absl::Seconds(1));
  Record(node, absl::StrCat("the link with ", b.name, " is lossy, and up to ", Rounded(delay),
                            " slower,"));
  world_.SetLink(a, b,
                 {old.min_latency, old.max_latency + delay, std::max(old.loss, 0.25),
                  std::max(old.duplication, 0.1)});
}

void Mixer::InjectClock(Node& node) {
  Machine& machine = node.machine();
  auto set_right = [this, &machine, old = machine] {
    const Instant now = world_.now();
    machine.AdjustClock(now, old.ClockErrorAt(now) - machine.ClockErrorAt(now), old.clock_rate);
    world_.Note(machine, "the wall clock is set right");
  };
  if (!Hold("clock " + node.name(), set_right)) return;
  const int sign = Draw(2) == 0 ? 1 : -1;
  if (Draw(3) == 0) {
    const auto percent = static_cast<int>(1 + Draw(10));
    Record(node, absl::StrCat("the wall clock runs ", percent, sign > 0 ? "% fast" : "% slow"));
    return machine.AdjustClock(world_.now(), {}, machine.clock_rate * (100 + sign * percent) / 100);
  }
  const absl::Duration jump =
      choices_.AnyScale(Concern::kPlan, absl::Milliseconds(10), absl::Hours(24));
  Record(node, absl::StrCat("the wall clock jumps ", Rounded(jump), sign > 0 ? " ahead" : " back"));
  machine.AdjustClock(world_.now(), sign * jump, machine.clock_rate);
}

void Mixer::InjectDiskError(Node& node) {
  constexpr std::string_view kCalls[] = {"sync", "sync", "write", "read", ""};
  const std::string_view which = kCalls[Draw(std::size(kCalls))];
  BeforeFileCall(node, which, 1 + choices_.Below(Concern::kPace, which.empty() ? 16 : 3),
                 [this, &node, name = NameOf(slot_)](const FileCall& call) {
                   engine_.faults().Add(
                       name, node.machine(),
                       absl::StrCat(call.name, " ", *call.path, " fails with EIO"));
                   node.ExcuseErrno(EIO);
                   return EIO;
                 });
}

void Mixer::InjectFullDisk(Node& node) {
  Disk& disk = node.program().disk;
  auto make_room = [this, &node, &disk, old = disk.options().capacity] {
    disk.options().capacity = old;
    world_.Note(node.machine(), "the disk has room again");
  };
  if (disk.tree().root() == nullptr || !Hold("room " + node.name(), make_room)) return;
  Record(node, "the disk is full");
  disk.options().capacity = std::min(disk.options().capacity, disk.used());
  node.ExcuseErrno(ENOSPC, duration_);
}

void Mixer::InjectSlowDisk(Node& node) {
  Disk& disk = node.program().disk;
  auto restore = [&disk, old = disk.options().max_latency] { disk.options().max_latency = old; };
  if (!MayUseDisk(node) || !Hold("speed " + node.name(), restore)) return;
  const absl::Duration delay =
      choices_.AnyScale(Concern::kPlan, absl::Milliseconds(2), absl::Milliseconds(64));
  Record(node, absl::StrCat("file calls take up to ", Rounded(delay), " longer"));
  disk.options().max_latency += delay;
}

}  // namespace weft::sim::internal
