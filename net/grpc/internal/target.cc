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
#include "weft/coro/status.h"
#include "weft/net/http/headers.h"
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

}  // namespace

absl::StatusOr<std::shared_ptr<const Target>> Target::Create(std::string_view text,
                                                             ChannelOptions options) {
  auto target = std::make_shared<Target>();
  target->name = EscapeForLog(text);
  target->options = std::move(options);
  if (const absl::Status status = target->Parse(absl::StripAsciiWhitespace(text)); !status.ok())
    return InvalidInput(absl::StrCat("the gRPC target \"", target->name, "\": ", status.message()));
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

absl::StatusOr<std::shared_ptr<Stream>> Target::Open(const SocketAddress& address) const {
  struct Layers {
    std::unique_ptr<Stream> socket;
    std::optional<tls::Stream> tls;
  };
  const auto layers = std::make_shared<Layers>();
  if (unix_name_.empty()) {
    WEFT_ASSIGN_OR_RETURN(net::TcpStream socket, net::TcpStream::Connect(address));
    layers->socket = std::make_unique<net::TcpStream>(std::move(socket));
  } else {
    WEFT_ASSIGN_OR_RETURN(net::UnixStream socket, net::UnixStream::Connect(unix_name_));
    layers->socket = std::make_unique<net::UnixStream>(std::move(socket));
  }
  if (!tls_) return std::shared_ptr<Stream>(layers, layers->socket.get());
  absl::StatusOr<tls::Stream> secure = tls_->Connect(*layers->socket, tls_host_);
  if (!secure.ok()) return tls::FailedToResume(secure.status()) ? Open(address) : secure.status();
  return std::shared_ptr<Stream>(layers, &layers->tls.emplace(*std::move(secure)));
}

absl::StatusOr<std::shared_ptr<http::internal::Http2Client>> Target::Connect(
    const SocketAddress& address, std::function<void()> on_change) const {
  const Timeout timeout(options.connect_timeout);
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Stream> socket, Open(address));
  const http::internal::Http2Settings settings{
      .max_header_size = options.max_metadata_size,
      .idle_timeout = std::max(options.idle_timeout, absl::Milliseconds(100)),
      .first_ping = std::min(options.keepalive_interval, absl::Seconds(10)),
      .ping_interval = options.keepalive_interval,
      .ping_timeout = options.keepalive_timeout};
  return http::internal::Http2Client::Start(std::move(socket), settings, closer,
                                            std::move(on_change));
}

}  // namespace weft::grpc::internal
