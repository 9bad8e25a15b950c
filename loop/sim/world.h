// What simulated machines share: virtual time, the seeded random numbers, the links between them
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
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/time/time.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"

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
  size_t index = 0;
  std::string name;
  SocketAddress v4;  // With port 0.
  SocketAddress v6;
  SimHost* host = nullptr;  // Null while it is down.
  uint64_t boots = 0;
  uint16_t last_port = 0;  // Outlasts a restart, so that old connections' ports are not reused.
};

class World {
 public:
  World(uint64_t seed, const Conditions& conditions) : conditions_(conditions), random_(seed) {}

  // Time.

  Instant now() const { return now_; }
  // Computing takes time, or a loop that watched the clock would never end.
  void Spend(int64_t nanos) { now_ = Instant::FromNanos(now_.nanos() + nanos); }
  void After(absl::Duration delay, absl::AnyInvocable<void()> event);
  Instant NextEvent() const { return events_.empty() ? Instant::Never() : events_.front().time; }
  // Moves the clock forward to `time`, and runs the events that are due.
  void AdvanceTo(Instant time);

  // Chance. It is integer arithmetic of Weft's own, so that every build draws the same.

  uint64_t Random();
  uint64_t Below(uint64_t bound) { return bound <= 1 ? 0 : Random() % bound; }
  bool Chance(double probability);
  absl::Duration Between(absl::Duration low, absl::Duration high);
  // `size`, or now and then less, but at least 1.
  size_t MaybeShorten(size_t size) { return Chance(conditions_.short_io) ? 1 + Below(size) : size; }

  // The network.

  Machine& AddMachine(std::string name);
  std::deque<Machine>& machines() { return machines_; }
  // As seen from `from`, for which loopback is itself. Null if there is none.
  Machine* MachineAt(Machine& from, const SocketAddress& address);

  Link LinkBetween(const Machine& a, const Machine& b) const;
  void SetLink(const Machine& a, const Machine& b, const Link& link) { links_[Pair(a, b)] = link; }
  absl::Duration Latency(const Machine& a, const Machine& b);
  void SetPartitioned(const Machine& a, const Machine& b, bool partitioned);
  bool CanReach(const Machine& from, const Machine& to) const;
  // Calls `retry` once, after the next heal or restart.
  void WhenNetworkChanges(absl::AnyInvocable<void()> retry) {
    stalled_.push_back(std::move(retry));
  }
  void NetworkChanged();

  // The record.

  // `what` is a string literal.
  void Record(const Machine& machine, const char* what, int64_t value = 0) {
    if (trace_.size() == kMaxTrace) trace_.erase(trace_.begin(), trace_.begin() + kMaxTrace / 2);
    trace_.push_back({now_, &machine, what, value});
  }
  // One line for each event. A long run keeps the last million or so.
  std::string Trace() const;

  // Notes that the program asked for something that is not modelled, and returns ENOTSUP.
  int Unsupported(const Machine& machine, std::string_view what);
  // The first such request, or empty.
  const std::string& unsupported() const { return unsupported_; }

 private:
  static constexpr size_t kMaxTrace = 2'000'000;

  struct Event {
    bool operator>(const Event& other) const {
      return std::pair(time, order) > std::pair(other.time, other.order);
    }

    Instant time;
    uint64_t order;
    absl::AnyInvocable<void()> run;
  };
  struct Entry {
    Instant time;
    const Machine* machine;
    const char* what;
    int64_t value;
  };

  static std::pair<size_t, size_t> Pair(const Machine& a, const Machine& b) {
    return std::minmax(a.index, b.index);
  }

  const Conditions conditions_;
  uint64_t random_;
  Instant now_ = Instant::FromNanos(1);  // 0 is Instant::Past().
  std::deque<Machine> machines_;
  std::map<std::pair<size_t, size_t>, Link> links_;
  std::map<std::pair<size_t, size_t>, bool> partitioned_;
  std::vector<Event> events_;  // A heap.
  uint64_t events_made_ = 0;
  std::vector<absl::AnyInvocable<void()>> stalled_;
  std::deque<Entry> trace_;
  std::string unsupported_;
};

// The same address with another port.
SocketAddress WithPort(const SocketAddress& address, uint16_t port);
bool IsWildcard(const SocketAddress& address);
bool IsLoopback(const SocketAddress& address);

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_WORLD_H_
