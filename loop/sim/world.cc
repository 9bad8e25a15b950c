#include "weft/loop/sim/world.h"

#include <netinet/in.h>

#include <cerrno>
#include <cstring>
#include <functional>

#include "absl/strings/str_cat.h"
#include "weft/loop/sim/sim_host.h"
#include "weft/queue/require.h"

namespace weft::sim {
namespace {

const sockaddr_in& V4(const SocketAddress& address) {
  return *reinterpret_cast<const sockaddr_in*>(address.data());
}
const sockaddr_in6& V6(const SocketAddress& address) {
  return *reinterpret_cast<const sockaddr_in6*>(address.data());
}

}  // namespace

SocketAddress WithPort(const SocketAddress& address, uint16_t port) {
  sockaddr_in6 raw{};  // IPv4 keeps its port in the same place.
  std::memcpy(&raw, address.data(), std::min<size_t>(address.size(), sizeof raw));
  raw.sin6_port = htons(port);
  return {reinterpret_cast<sockaddr*>(&raw), address.size()};
}

bool IsWildcard(const SocketAddress& address) {
  return address.family() == AF_INET ? V4(address).sin_addr.s_addr == 0
                                     : IN6_IS_ADDR_UNSPECIFIED(&V6(address).sin6_addr);
}

bool IsLoopback(const SocketAddress& address) {
  return address.family() == AF_INET ? ntohl(V4(address).sin_addr.s_addr) >> 24 == 127
                                     : IN6_IS_ADDR_LOOPBACK(&V6(address).sin6_addr);
}

void World::After(absl::Duration delay, absl::AnyInvocable<void()> event) {
  events_.push_back({now_ + delay, events_made_++, std::move(event)});
  std::push_heap(events_.begin(), events_.end(), std::greater());
}

void World::AdvanceTo(Instant time) {
  now_ = std::max(now_, time);
  while (NextEvent() <= now_) {
    std::pop_heap(events_.begin(), events_.end(), std::greater());
    absl::AnyInvocable<void()> run = std::move(events_.back().run);
    events_.pop_back();
    run();
  }
}

Machine& World::AddMachine(std::string name) {
  const size_t number = machines_.size() + 1;
  WEFT_REQUIRE(number < 65535, "a simulation has fewer than 65,535 hosts");
  return machines_.emplace_back(Machine{
      .index = machines_.size(),
      .name = std::move(name),
      .v4 = *SocketAddress::FromHost(absl::StrCat("10.0.", number / 256, ".", number % 256), 0),
      .v6 = *SocketAddress::FromHost(absl::StrCat("fd00::", absl::Hex(number)), 0)});
}

Machine* World::MachineAt(Machine& from, const SocketAddress& address) {
  if (IsLoopback(address) || IsWildcard(address)) return &from;
  const SocketAddress bare = WithPort(address, 0);
  for (Machine& machine : machines_) {
    if (machine.v4 == bare || machine.v6 == bare) return &machine;
  }
  return nullptr;
}

Link World::LinkBetween(const Machine& a, const Machine& b) const {
  if (&a == &b) return {.min_latency = absl::ZeroDuration(), .max_latency = absl::ZeroDuration()};
  const auto found = links_.find(Pair(a, b));
  return found == links_.end() ? conditions_.link : found->second;
}

absl::Duration World::Latency(const Machine& a, const Machine& b) {
  const Link link = LinkBetween(a, b);
  return choices_.Between(Concern::kNetwork, link.min_latency, link.max_latency);
}

bool World::SetCut(const Machine& from, const Machine& to, bool cut) {
  if (&from == &to || IsCut(from, to) == cut) return false;
  if (cut) return cuts_.emplace(from.index, to.index).second;
  cuts_.erase({from.index, to.index});
  NetworkChanged();
  return true;
}

void World::ResetConnections(const Machine& a, const Machine& b) {
  if (a.host != nullptr) a.host->ResetConnectionsTo(b);
  if (b.host != nullptr) b.host->ResetConnectionsTo(a);
}

void World::NetworkChanged() {
  for (auto& retry : std::exchange(stalled_, {})) retry();
}

int World::Unsupported(const Machine& machine, std::string_view what) {
  if (unsupported_.empty()) {
    unsupported_ = absl::StrCat("host ", machine.name, " used ", what,
                                ", which the simulation does not model");
  }
  return ENOTSUP;
}

}  // namespace weft::sim
