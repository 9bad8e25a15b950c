#include "weft/net/grpc/internal/target.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/status.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http2/client.h"
#include "weft/net/pool/dial.h"
#include "weft/net/tcp.h"
#include "weft/net/unix.h"

namespace weft::grpc::internal {
namespace {

// Takes off one of the schemes whose default port is 443 in gRPC's naming rules.
bool ConsumeResolverScheme(std::string_view& text) {
  if (absl::ConsumePrefix(&text, "dns:///")) return true;
  if (absl::StrContains(text, "://")) return false;
  for (const std::string_view scheme : {"dns:", "ipv4:", "ipv6:"}) {
    if (!text.starts_with(scheme)) continue;
    // "dns:7000" is a host named dns, and its port.
    if (std::ranges::all_of(text.substr(scheme.size()), absl::ascii_isdigit)) return false;
    text.remove_prefix(scheme.size());
    return true;
  }
  return false;
}

// Whatever kept a call from reaching a server, gRPC calls it Unavailable.
absl::Status Unreachable(const absl::Status& why) {
  if (why.ok()) return why;
  return WithErrno(absl::UnavailableError(why.message()),
                   ErrnoOf(why) != 0 ? ErrnoOf(why) : EHOSTUNREACH);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Target>> Target::Create(std::string_view text,
                                                             ChannelOptions options) {
  auto target = std::make_shared<Target>();
  target->name = EscapeForLog(text);
  target->options = std::move(options);
  if (const absl::Status status = target->Parse(absl::StripAsciiWhitespace(text)); !status.ok())
    return InvalidInput(absl::StrCat("the gRPC target \"", target->name, "\": ", status.message()));
  if (target->options.max_connections == 0) return InvalidInput("max_connections is 0");
  if (std::optional<tls::ClientOptions>& secure = target->options.tls) {
    secure->alpn = {"h2"};
    WEFT_ASSIGN_OR_RETURN(target->tls_, tls::ClientContext::Create(*secure));
  }
  return target;
}

absl::Status Target::Parse(std::string_view text) {
  std::optional<uint16_t> port;
  if (absl::ConsumePrefix(&text, "unix-abstract:")) {
    unix_name_ = absl::StrCat("@", text);
  } else if (absl::ConsumePrefix(&text, "unix://") || absl::ConsumePrefix(&text, "unix:")) {
    if (text.empty()) return InvalidInput("it has no path");
    unix_name_ = text;
  } else if (absl::ConsumePrefix(&text, "https://")) {
    if (!options.tls) options.tls.emplace();
  } else if (absl::ConsumePrefix(&text, "http://")) {
    if (options.tls) return InvalidInput("it begins with http://, but the options ask for TLS");
    port = 80;
  } else if (ConsumeResolverScheme(text)) {
    port = 443;
  } else if (absl::StrContains(text, "://")) {
    return InvalidInput("its scheme is none of dns:///, unix:, http:// and https://");
  }
  if (options.tls) port = 443;
  if (unix_name_.empty()) {
    for (const std::string_view item : absl::StrSplit(absl::StripSuffix(text, "/"), ',')) {
      WEFT_ASSIGN_OR_RETURN(hosts_.emplace_back(),
                            net::HostAndPort::Parse(absl::StripAsciiWhitespace(item), port));
    }
  }
  if (options.authority.empty())
    options.authority = hosts_.empty() ? "localhost" : hosts_[0].ToString();
  WEFT_ASSIGN_OR_RETURN(const net::HostAndPort named,
                        net::HostAndPort::Parse(options.authority, 443));
  tls_host_ = named.host;
  return http::IsValid({"host", options.authority})
             ? absl::OkStatus()
             : InvalidInput("its name has a control character");
}

absl::Status Target::Resolve(std::vector<SocketAddress>& all) const {
  if (hosts_.empty()) all.emplace_back();  // A Unix socket is one, with no address.
  absl::Status failure;
  for (const net::HostAndPort& host : hosts_) {
    const Timeout timeout(options.connect_timeout);
    const absl::StatusOr<std::vector<SocketAddress>> found = net::Resolve(host);
    failure.Update(found.status());
    for (const SocketAddress& address : found.value_or(std::vector<SocketAddress>())) {
      if (std::ranges::find(all, address) == all.end()) all.push_back(address);
    }
  }
  return all.empty() && failure.ok() ? FromDependency(absl::UnavailableError("it has no address"))
                                     : failure;
}

absl::StatusOr<std::unique_ptr<net::pool::Connection>> Target::Connect(
    const SocketAddress& address) const {
  const Timeout timeout(options.connect_timeout);
  auto connect = [&] {
    if (unix_name_.empty()) return net::pool::SocketOf(net::TcpStream::Connect(address));
    return net::pool::SocketOf(net::UnixStream::Connect(unix_name_));
  };
  WEFT_ASSIGN_OR_RETURN(const std::shared_ptr<net::pool::Transport> transport,
                        net::pool::Dial(connect, {tls_ ? &*tls_ : nullptr, tls_host_}));
  return http::internal::StartHttp2(
      {transport, &transport->stream()},
      {.max_header_size = options.max_metadata_size,
       .idle_timeout = std::max(options.idle_timeout, absl::Milliseconds(100)),
       .keep_alive = {.first_ping = std::min(options.keepalive_interval, absl::Seconds(10)),
                      .interval = options.keepalive_interval,
                      .timeout = options.keepalive_timeout}});
}

net::pool::Pool::Options Target::PoolOptions() const {
  auto connect = [self = shared_from_this()](const SocketAddress& address, bool /*may_share*/) {
    auto connection = self->Connect(address);
    if (!connection.ok()) connection = Unreachable(connection.status());
    return connection;
  };
  auto look_up = [self = shared_from_this()](std::vector<SocketAddress>& all) {
    return Unreachable(self->Resolve(all));
  };
  return {.connect = connect,
          .look_up = look_up,
          .max_connections = options.max_connections,
          .max_backoff = options.max_backoff,
          .fails_during_backoff = true,
          .limit_name = "max_connections"};
}

}  // namespace weft::grpc::internal
