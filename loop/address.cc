#include "weft/loop/address.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace weft {
namespace {

constexpr size_t kUnixHeader = offsetof(sockaddr_un, sun_path);

template <typename Number>
bool ParseNumber(std::string_view text, Number& number) {
  const char* const end = std::to_address(text.end());
  const auto [rest, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && rest == end;
}

template <typename Raw>
SocketAddress Wrap(const Raw& raw, size_t size = sizeof(Raw)) {
  return {reinterpret_cast<const sockaddr*>(&raw), static_cast<socklen_t>(size)};
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr* address, socklen_t size)
    : size_(std::min<socklen_t>(size, sizeof(sockaddr_un))) {
  std::memcpy(&storage_, address, size_);
}

std::optional<SocketAddress> SocketAddress::Parse(std::string_view host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = host_and_port.substr(0, colon);
  // Without brackets, "::1:80" could be an address that has no port.
  if (absl::StrContains(host, ':') && !host.starts_with('[')) return std::nullopt;
  uint16_t port = 0;
  if (!ParseNumber(host_and_port.substr(colon + 1), port)) return std::nullopt;
  return FromHost(host, port);
}

std::optional<SocketAddress> SocketAddress::FromHost(std::string_view host, uint16_t port) {
  if (absl::StrContains(host, '\0')) return std::nullopt;
  if (absl::EqualsIgnoreCase(host, "localhost")) host = "127.0.0.1";

  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  if (inet_pton(AF_INET, std::string(host).c_str(), &v4.sin_addr) == 1) return Wrap(v4);

  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (const size_t percent = host.find('%'); percent != std::string_view::npos) {
    const std::string zone(host.substr(percent + 1));
    if (!ParseNumber(zone, v6.sin6_scope_id)) v6.sin6_scope_id = if_nametoindex(zone.c_str());
    if (v6.sin6_scope_id == 0) return std::nullopt;
    host = host.substr(0, percent);
  }
  if (inet_pton(AF_INET6, std::string(host).c_str(), &v6.sin6_addr) == 1) return Wrap(v6);
  return std::nullopt;
}

std::optional<SocketAddress> SocketAddress::Unix(std::string_view name) {
  sockaddr_un local{.sun_family = AF_UNIX};
  if (name.empty() || name.size() >= sizeof local.sun_path) return std::nullopt;
  name.copy(local.sun_path, name.size());
  if (name.front() == '@') {
    local.sun_path[0] = '\0';
    return Wrap(local, kUnixHeader + name.size());
  }
  if (absl::StrContains(name, '\0')) return std::nullopt;
  return Wrap(local, kUnixHeader + name.size() + 1);
}

uint16_t SocketAddress::port() const {
  if (family() == AF_INET) return ntohs(storage_.v4.sin_port);
  return family() == AF_INET6 ? ntohs(storage_.v6.sin6_port) : 0;
}

std::string SocketAddress::host() const {
  if (family() == AF_INET) {  // inet_ntop's printf would show in the cost of a connection.
    const uint32_t ip = ntohl(storage_.v4.sin_addr.s_addr);
    return absl::StrCat(ip >> 24, ".", ip >> 16 & 255, ".", ip >> 8 & 255, ".", ip & 255);
  }
  if (family() == AF_INET6) {
    char text[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, &storage_.v6.sin6_addr, text, sizeof text);
    const uint32_t zone = storage_.v6.sin6_scope_id;
    return zone == 0 ? text : absl::StrCat(text, "%", zone);
  }
  if (family() != AF_UNIX || size_ <= kUnixHeader) return "";
  const std::string_view name(storage_.local.sun_path, size_ - kUnixHeader);
  if (name.front() == '\0') return absl::StrCat("@", name.substr(1));
  return std::string(name.substr(0, name.find('\0')));
}

std::string SocketAddress::ToString() const {
  if (family() == AF_INET) return absl::StrCat(host(), ":", port());
  return family() == AF_INET6 ? absl::StrCat("[", host(), "]:", port()) : host();
}

internal::Arrival SocketAddress::arrival() const {
  internal::Arrival arrival{};
  if (family() == AF_INET || family() == AF_INET6)
    std::memcpy(&arrival, storage_.bytes + sizeof(sockaddr_in6), sizeof arrival);
  return arrival;
}

void SocketAddress::set_arrival(const internal::Arrival& arrival) {
  if (family() == AF_INET || family() == AF_INET6)
    std::memcpy(storage_.bytes + sizeof(sockaddr_in6), &arrival, sizeof arrival);
}

bool SocketAddress::operator==(const SocketAddress& other) const {
  return size_ == other.size_ && std::memcmp(data(), other.data(), size_) == 0;
}

}  // namespace weft
