// What simulated machines share: virtual time, the seeded choices, the links between them
// and the trace. Programs use it through //net/sim.
//
// Threads: one, for the world and everything in it.

#ifndef WEFT_LOOP_SIM_WORLD_H_
#define WEFT_LOOP_SIM_WORLD_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/time/time.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/loop/sim/choices.h"
#include "weft/loop/sim/trace.h"

namespace weft::sim {

class SimHost;

struct Link {
  // Each packet's delay is drawn from this range. TCP keeps its order; datagrams overtake each
  // other.
  absl::Duration min_latency = absl::Microseconds(100);
  absl::Duration max_latency = absl::Milliseconds(2);
  // The chances that a datagram is dropped, and that it arrives twice.
  double loss = 0;
  double duplication = 0;
};

struct Conditions {
  Link link;  // Between any two hosts, until a test sets another.
  // The chance that a TCP read or write moves fewer bytes than it could.
  double short_io = 0.25;
};

struct Machine {
  absl::Duration ClockErrorAt(Instant now) const {
    return clock_error + (now - clock_set) * (clock_rate - 1);
  }
  absl::Time WallTimeAt(Instant now) const {
    constexpr int64_t kStartOf2030 = 1'893'456'000;
    return absl::FromUnixSeconds(kStartOf2030) + (now - Instant()) + ClockErrorAt(now);
  }
  void AdjustClock(Instant now, absl::Duration jump, double rate) {
    clock_error = ClockErrorAt(now) + jump;
    clock_set = now;
    clock_rate = rate;
  }

  size_t index = 0;
  std::string name;
  SocketAddress v4;  // With port 0.
  SocketAddress v6;
  SimHost* host = nullptr;  // Null while it is down.
  uint64_t boots = 0;
  // The wall clock was `clock_error` ahead at `clock_set`, and runs at `clock_rate` from there.
  absl::Duration clock_error;
  Instant clock_set;
  double clock_rate = 1;
  uint16_t last_port = 0;  // Outlasts a restart, so that old connections' ports are not reused.
};

class World {
 public:
  World(uint64_t seed, const Conditions& conditions, uint64_t variation = 0)
      : conditions_(conditions), choices_(seed, variation) {}

  // Time.

  Instant now() const { return now_; }
  // Computing takes time, or a loop that watched the clock would never end.
  void Spend(int64_t nanos) { now_ = Instant::FromNanos(now_.nanos() + nanos); }
  void After(absl::Duration delay, absl::AnyInvocable<void()> event);
  Instant NextEvent() const { return events_.empty() ? Instant::Never() : events_.front().time; }
  // Moves the clock forward to `time`, and runs the events that are due.
  void AdvanceTo(Instant time);

  // Chance.

  Choices& choices() { return choices_; }
  // `size`, or now and then less, but at least 1.
  size_t MaybeShorten(size_t size) {
    return choices_.Chance(Concern::kNetwork, conditions_.short_io)
               ? 1 + choices_.Below(Concern::kNetwork, size)
               : size;
  }

  // The network.

  Machine& AddMachine(std::string name);
  std::deque<Machine>& machines() { return machines_; }
  // As seen from `from`, for which loopback is itself. Null if there is none.
  Machine* MachineAt(Machine& from, const SocketAddress& address);

  Link LinkBetween(const Machine& a, const Machine& b) const;
  void SetLink(const Machine& a, const Machine& b, const Link& link) { links_[Pair(a, b)] = link; }
  absl::Duration Latency(const Machine& a, const Machine& b);
  // In one direction. Returns whether that changed anything.
  bool SetCut(const Machine& from, const Machine& to, bool cut);
  bool IsCut(const Machine& from, const Machine& to) const {
    return cuts_.contains({from.index, to.index});
  }
  void ResetConnections(const Machine& a, const Machine& b);
  bool CanReach(const Machine& from, const Machine& to) const {
    return to.host != nullptr && !IsCut(from, to);
  }
  // Calls `retry` once, after the next heal or restart.
  void WhenNetworkChanges(absl::AnyInvocable<void()> retry) {
    stalled_.push_back(std::move(retry));
  }
  void NetworkChanged();

  // The record.

  // Tells which fiber is running. The layer that has fibers sets it.
  absl::AnyInvocable<std::shared_ptr<const Actor>()> find_actor;
  const Caller* job_owner = nullptr;  // Set while a pool job runs.
  Caller caller() {
    return {job_owner != nullptr ? job_owner->actor : find_actor ? find_actor() : nullptr, now_};
  }
  // `what` is a string literal.
  void Record(const Machine& machine, Caller caller, const char* what, Label subject, int error = 0,
              int64_t bytes = -1) {
    trace_.Add({&machine.name, std::move(caller), now_, what, std::move(subject), bytes, error});
  }
  // Something that happens to a machine, and is no fiber's doing.
  void Note(const Machine& machine, std::string text) {
    Record(machine, {nullptr, now_}, "", MakeLabel(std::move(text)));
  }
  const Trace& trace() const { return trace_; }

  // Notes that the program asked for something that is not modelled, and returns ENOTSUP.
  int Unsupported(const Machine& machine, std::string_view what);
  // The first such request, or empty.
  const std::string& unsupported() const { return unsupported_; }

 private:
  struct Event {
    bool operator>(const Event& other) const {
      return std::pair(time, order) > std::pair(other.time, other.order);
    }

    Instant time;
    uint64_t order;
    absl::AnyInvocable<void()> run;
  };

  static std::pair<size_t, size_t> Pair(const Machine& a, const Machine& b) {
    return std::minmax(a.index, b.index);
  }

  const Conditions conditions_;
  Choices choices_;
  Instant now_ = Instant::FromNanos(1);  // 0 is Instant::Past().
  std::deque<Machine> machines_;
  std::map<std::pair<size_t, size_t>, Link> links_;
  std::set<std::pair<size_t, size_t>> cuts_;
  std::vector<Event> events_;  // A heap.
  uint64_t events_made_ = 0;
  std::vector<absl::AnyInvocable<void()>> stalled_;
  Trace trace_;
  std::string unsupported_;
};

// The same address with another port.
SocketAddress WithPort(const SocketAddress& address, uint16_t port);
bool IsWildcard(const SocketAddress& address);
bool IsLoopback(const SocketAddress& address);

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_WORLD_H_
