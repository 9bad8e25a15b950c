#include "weft/net/address.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/lookup.h"
#include "weft/coro/status.h"

namespace weft::net {

absl::StatusOr<HostAndPort> HostAndPort::Parse(std::string_view text,
                                               std::optional<uint16_t> default_port) {
  auto refuse = [text](std::string_view why) {
    return InvalidInput(absl::StrCat("\"", EscapeForLog(text), "\" ", why));
  };
  if (absl::StrContains(text, "://"))
    return refuse("is a URL; give only HOST:PORT, as in example.com:80");
  const bool bracketed = text.starts_with('[');
  if (!bracketed && std::ranges::count(text, ':') > 1) {
    const bool ipv6 = absl::StrContains(text, "::") || std::ranges::count(text, ':') >= 7;
    return refuse(ipv6 ? "is not HOST:PORT; an IPv6 address needs brackets, as in [::1]:80"
                       : "is not one HOST:PORT, as in example.com:80");
  }
  const size_t colon = text.find(':', bracketed ? text.find(']') : 0);
  std::string_view host = text.substr(0, colon);
  auto in_name = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-._", c); };
  if (bracketed ? !SocketAddress::FromHost(host, 0)
                : host.empty() || !std::ranges::all_of(host, in_name)) {
    return refuse("does not begin with a host name or an address");
  }
  if (bracketed) host = host.substr(1, host.size() - 2);

  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  if (digits.empty() && default_port) return HostAndPort{std::string(host), *default_port};
  uint32_t port = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &port) ||
      port > 65535) {
    return refuse("needs a port from 0 to 65535, as in example.com:80");
  }
  return HostAndPort{std::string(host), static_cast<uint16_t>(port)};
}

std::string HostAndPort::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<SocketAddress> ParseAddress(std::string_view host_and_port) {
  if (const auto address = SocketAddress::Parse(host_and_port)) return *address;
  return InvalidInput(
      absl::StrCat("\"", EscapeForLog(host_and_port),
                   "\" is not an address such as 127.0.0.1:80, [::1]:80 or localhost:80"));
}

absl::StatusOr<std::vector<SocketAddress>> Resolve(const HostAndPort& target) {
  if (const auto numeric = SocketAddress::FromHost(target.host, target.port)) {
    if (!absl::EqualsIgnoreCase(target.host, "localhost")) return std::vector{*numeric};
    return std::vector{*numeric, *SocketAddress::FromHost("::1", target.port)};
  }
  WEFT_ASSIGN_OR_RETURN(std::vector<SocketAddress> addresses, Lookup(target.host, target.port));
  for (auto next = addresses.begin(); next != addresses.end(); ++next) {
    if (next == addresses.begin()) continue;
    const int last_family = std::prev(next)->family();
    const auto other =
        std::find_if(next, addresses.end(), [&](auto& a) { return a.family() != last_family; });
    if (other == addresses.end()) break;
    std::rotate(next, other, std::next(other));
  }
  return addresses;
}

}  // namespace weft::net
