#include "weft/net/http/reverse_proxy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/loop/io_buffer.h"
#include "weft/net/copy.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/characters.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/http/url.h"

namespace weft::http {
namespace {

using internal::SameName;

bool IsHopByHop(std::string_view name) {
  for (const std::string_view each :
       {"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
        "Proxy-Connection", "TE", "Transfer-Encoding", "Upgrade"}) {
    if (SameName(name, each)) return true;
  }
  return false;
}

// Some servers take an underscore in a name for a hyphen.
bool IsForwarding(std::string_view name) {
  std::string plain = absl::AsciiStrToLower(name);
  std::ranges::replace(plain, '_', '-');
  return plain == "forwarded" || plain == "x-real-ip" || plain.starts_with("x-forwarded-");
}

// Calls `add` for each field that is meant for the far end.
void ForEndToEnd(const Headers& fields,
                 absl::FunctionRef<void(std::string_view, std::string_view)> add) {
  std::set<std::string> named;
  for (const std::string_view token : fields.Tokens("Connection"))
    named.insert(absl::AsciiStrToLower(token));
  for (const auto [name, value] : fields) {
    if (!IsHopByHop(name) && (named.empty() || !named.contains(absl::AsciiStrToLower(name))))
      add(name, value);
  }
}

Headers HeadersFor(const Request& request, const ReverseProxyOptions& options) {
  Headers headers;
  ForEndToEnd(request.headers(), [&](std::string_view name, std::string_view value) {
    if ((options.trust_forwarded || !IsForwarding(name)) && !SameName(name, "Host"))
      headers.Add(name, value);
  });
  const std::optional<std::string_view> host = request.headers().Get("Host");
  if (host && options.keep_host) headers.Add("Host", *host);
  if (request.headers().HasToken("TE", "trailers")) headers.Add("TE", "trailers");

  std::vector<std::string_view> route = headers.Tokens("X-Forwarded-For");
  const std::string peer = request.peer_address().host();
  if (!peer.empty()) route.push_back(peer);
  if (!route.empty()) headers.Set("X-Forwarded-For", absl::StrJoin(route, ", "));
  if (host && !headers.Get("X-Forwarded-Host")) headers.Add("X-Forwarded-Host", *host);
  if (!headers.Get("X-Forwarded-Proto"))
    headers.Add("X-Forwarded-Proto", TlsOf(request) != nullptr ? "https" : "http");
  return headers;
}

// Not to h2c, over which the client could send requests that the proxy never sees.
std::string_view UpgradeOf(const Request& request) {
  const Headers& headers = request.headers();
  const bool asked = request.minor_version() == 1 && request.content_length() == 0U &&
                     headers.HasToken("Connection", "upgrade");
  return asked && !headers.HasToken("Upgrade", "h2c") ? headers.Get("Upgrade").value_or("") : "";
}

absl::Status Tunnel(IncomingReply& reply, Response& response) {
  WEFT_ASSIGN_OR_RETURN(Stream* const upstream, reply.Upgraded());
  WEFT_ASSIGN_OR_RETURN(Stream* const client,
                        response.Upgrade(reply.headers().Get("Upgrade").value_or("")));
  // Either side's own failure has reset the other, and is not worth reporting.
  return net::CopyBothWays(*client, *upstream).ok() ? absl::OkStatus() : BeginWait();
}

absl::Status Relay(IncomingReply& reply, Response& response) {
  if (reply.status() > 599)
    return absl::DataLossError(absl::StrCat("the status ", reply.status(), " is not HTTP's"));
  ForEndToEnd(reply.headers(), [&](std::string_view name, std::string_view value) {
    response.AddHeader(name, value);
  });
  if (reply.status() == 101) return Tunnel(reply, response);
  response.SetStatus(reply.status());
  WEFT_RETURN_IF_ERROR(response.Begin(reply.declared_length()));
  const IoBuffer buffer(
      std::clamp<uint64_t>(reply.content_length().value_or(16 << 10), 1, 64 << 10));
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, reply.Read(buffer.span()));
    if (size == 0) break;
    WEFT_RETURN_IF_ERROR(response.Write({buffer.data(), size}));
  }
  // HTTP/2 can have both a length and trailers, which HTTP/1.1 cannot.
  if (reply.declared_length()) return response.End();
  ForEndToEnd(reply.trailers(), [&](std::string_view name, std::string_view value) {
    response.AddTrailer(name, value);
  });
  return response.End();
}

}  // namespace

struct ReverseProxy::State {
  State(std::string its_base, ReverseProxyOptions its_options)
      : base(std::move(its_base)), options(std::move(its_options)), client(options.client) {}

  const std::string base;  // Without a last slash.
  const ReverseProxyOptions options;
  Client client;
};

absl::StatusOr<ReverseProxy> ReverseProxy::Create(std::string_view upstream,
                                                  ReverseProxyOptions options) {
  WEFT_ASSIGN_OR_RETURN(const Url url, Url::Parse(upstream));
  if (absl::StrContains(url.target, '?'))
    return InvalidInput("an upstream's URL cannot have a query");
  options.client.max_redirects = 0;
  options.client.decoder.reset();
  if (options.strip_prefix.ends_with('/')) options.strip_prefix.pop_back();
  return ReverseProxy(std::make_shared<State>(std::string(absl::StripSuffix(url.ToString(), "/")),
                                              std::move(options)));
}

absl::Status ReverseProxy::operator()(Request& request, Response& response) const {
  const ReverseProxyOptions& options = state_->options;
  std::string_view path = request.path();
  if (!path.starts_with('/')) return Error(400, "the target must be a path");
  // The upstream would resolve it, and so leave the part that this proxy is meant to expose.
  const std::optional<std::string> plain = PercentDecode(path);
  if (!plain || HasDotSegment(*plain) || absl::StrContains(path, '#'))
    return Error(400, "the path has a broken escape, a #, or a . or .. segment");
  if (const std::string_view rest = absl::StripPrefix(path, options.strip_prefix);
      rest.empty() || rest.starts_with('/'))
    path = rest;

  std::string url = absl::StrCat(
      state_->base, path, absl::StrContains(request.target(), '?') ? "?" : "", request.query());
  Call call{.method = request.method(),
            .headers = HeadersFor(request, options),
            .upgrade = UpgradeOf(request)};
  if (options.rewrite) WEFT_RETURN_IF_ERROR(options.rewrite(request, url, call.headers));
  call.url = url;
  call.on_interim = [&response](int status, const Headers& all) {
    Headers headers;
    ForEndToEnd(all,
                [&](std::string_view name, std::string_view value) { headers.Add(name, value); });
    response.SendInterim(status, headers).IgnoreError();
  };
  Headers trailers;
  absl::Status unreadable;
  if (request.content_length() != 0U) {
    call.body_length = request.content_length();
    if (!call.body_length) call.trailers = &trailers;
    call.body_source = [&](std::span<char> buffer) {
      absl::StatusOr<size_t> size = request.Read(buffer);
      if (!size.ok() && !IsCancellation(size.status())) unreadable = size.status();
      if (size.value_or(1) > 0) return size;
      ForEndToEnd(request.trailers(), [&](std::string_view name, std::string_view value) {
        if (!IsForwarding(name)) trailers.Add(name, value);
      });
      return size;
    };
  }

  const absl::Status status = state_->client.Send(
      call, [&response](IncomingReply& reply) { return Relay(reply, response); });
  WEFT_RETURN_IF_ERROR(unreadable);
  if (status.ok() || absl::IsCancelled(status) || response.begun()) return status;
  return Error(absl::IsDeadlineExceeded(status) ? 504 : 502, {}, status.message());
}

}  // namespace weft::http
