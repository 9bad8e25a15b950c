#include "weft/net/http/reverse_proxy.h"

#include <algorithm>
#include <cerrno>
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
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/loop/io_buffer.h"
#include "weft/net/copy.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/internal/exchange/grpc_timeout.h"
#include "weft/net/http/internal/server/pipeline.h"
#include "weft/net/http/internal/server/proxy_paths.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/http/url.h"

namespace weft::http {
namespace {

using internal::SameName;

constexpr std::string_view kHttp2 = "HTTP/2.0";

bool IsHopByHop(std::string_view name) {
  for (const std::string_view each :
       {"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
        "Proxy-Connection", "TE", "Transfer-Encoding", "Upgrade"}) {
    if (SameName(name, each)) return true;
  }
  return false;
}

// Whether an upstream may believe the header to be the proxy's own. IIS and some frameworks let the
// last two replace the path. Some servers take an underscore in a name for a hyphen.
bool IsForwarding(std::string_view name) {
  std::string plain = absl::AsciiStrToLower(name);
  std::ranges::replace(plain, '_', '-');
  return plain == "forwarded" || plain == "x-real-ip" || plain.starts_with("x-forwarded-") ||
         plain == "x-original-url" || plain == "x-rewrite-url";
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

// Reads some of the reply's body. With its last bytes, or at its end, passes on the trailers.
class BodyRelay {
 public:
  BodyRelay(IncomingReply& reply, Response& response) : reply_(reply), response_(response) {}

  bool done() const { return done_; }

  absl::StatusOr<std::string_view> Next() {
    WEFT_ASSIGN_OR_RETURN(const size_t size, reply_.Read(buffer_.span()));
    received_ += size;
    // Writing the last byte of a length ends the response, so the trailers must be added first.
    if (size > 0 && received_ == reply_.content_length()) {
      char none = 0;
      WEFT_RETURN_IF_ERROR(reply_.Read({&none, 1}).status());
    }
    done_ = size == 0 || received_ == reply_.content_length();
    if (done_ && response_.takes_trailers()) {
      ForEndToEnd(reply_.trailers(), [this](std::string_view name, std::string_view value) {
        response_.AddTrailer(name, value);
      });
    }
    return std::string_view(buffer_.data(), size);
  }

 private:
  IncomingReply& reply_;
  Response& response_;
  const IoBuffer buffer_{
      std::clamp<uint64_t>(reply_.content_length().value_or(16 << 10), 1, 64 << 10)};
  uint64_t received_ = 0;
  bool done_ = false;
};

// The length to declare to the client. HTTP/1.1 must do without one if trailers are expected.
std::optional<uint64_t> LengthFor(const Request& request, const IncomingReply& reply) {
  const bool expects_trailers =
      request.headers().HasToken("TE", "trailers") || reply.headers().Get("Trailer");
  const bool needs_chunks = expects_trailers && reply.version() == kHttp2 &&
                            request.version() != kHttp2 && reply.content_length() != 0U;
  return needs_chunks ? std::nullopt : reply.declared_length();
}

absl::Status Relay(const Request& request, IncomingReply& reply, const internal::Mount& mount,
                   Response& response) {
  if (reply.status() > 599)
    return FromDependency(
        absl::DataLossError(absl::StrCat("the status ", reply.status(), " is not HTTP's")));
  BodyRelay body(reply, response);
  std::string_view bytes;
  // A head with a length leaves only with the first bytes, so waiting for those delays nothing.
  const std::optional<uint64_t> length = LengthFor(request, reply);
  if (length && reply.status() != 101) {
    WEFT_ASSIGN_OR_RETURN(bytes, body.Next());
  }
  ForEndToEnd(reply.headers(), [&](std::string_view name, std::string_view value) {
    if (SameName(name, "Location") || SameName(name, "Content-Location")) {
      response.AddHeader(name, mount.PublicUrl(value));
    } else if (SameName(name, "Refresh")) {
      response.AddHeader(name, mount.PublicRefresh(value));
    } else {
      response.AddHeader(name, value);
    }
  });
  if (reply.status() == 101) return Tunnel(reply, response);
  response.SetStatus(reply.status());
  WEFT_RETURN_IF_ERROR(response.Begin(length));
  for (;;) {
    if (!bytes.empty()) WEFT_RETURN_IF_ERROR(response.Write(bytes));
    if (body.done()) return response.End();
    WEFT_ASSIGN_OR_RETURN(bytes, body.Next());
  }
}

// A gRPC server resets a call at the client's deadline, and may be quicker to do so than the
// client. Such a reset is the client's own cancellation, and no failure of the upstream's.
bool ClientsDeadlineHasPassed(const Request& request) {
  const std::optional<absl::Duration> limit =
      internal::ParseTimeout(request.headers().Get("grpc-timeout").value_or(""));
  return limit && Now() >= request.arrival() + *limit;
}

}  // namespace

struct ReverseProxy::State {
  State(const Url& upstream, ReverseProxyOptions its_options)
      : origin(upstream.Origin()),
        base(absl::StripSuffix(upstream.target, "/")),
        options(std::move(its_options)),
        client(options.client) {}

  const std::string origin;
  const std::string base;  // The upstream's path, without a last slash.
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
  if (!options.strip_prefix.empty() && !options.strip_prefix.starts_with('/'))
    options.strip_prefix.insert(0, "/");
  return ReverseProxy(std::make_shared<State>(url, std::move(options)));
}

absl::Status ReverseProxy::operator()(Request& request, Response& response) const {
  const ReverseProxyOptions& options = state_->options;
  WEFT_RETURN_IF_ERROR(internal::CheckProxiedPath(request));
  const std::optional<std::string_view> rest =
      internal::AfterPrefix(request.path(), options.strip_prefix);
  std::string url = absl::StrCat(
      state_->origin, internal::SafePath(absl::StrCat(state_->base, rest.value_or(request.path()))),
      absl::StrContains(request.target(), '?') ? "?" : "", request.query());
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
  const bool is_http2 = request.version() == kHttp2;
  bool expects_trailers = is_http2 && request.headers().Get("Trailer");
  if (is_http2 && !expects_trailers) {
    WEFT_ASSIGN_OR_RETURN(expects_trailers, internal::Pipeline::HasTrailersYet(request));
  }
  if (request.content_length() != 0U || expects_trailers) {
    call.body_length = request.content_length();
    if (!call.body_length || is_http2) call.trailers = &trailers;
    call.prefer_length_to_trailers = !expects_trailers;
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

  const internal::Mount mount{.url = url,
                              .host = call.headers.Get("Host").value_or(""),
                              .base = state_->base,
                              .stripped = rest ? std::string_view(options.strip_prefix) : ""};
  const absl::Status status = state_->client.Send(
      call, [&](IncomingReply& reply) { return Relay(request, reply, mount, response); });
  WEFT_RETURN_IF_ERROR(unreadable);
  if (ErrnoOf(status) == ECONNRESET && ClientsDeadlineHasPassed(request)) return response.Abort();
  if (status.ok() || absl::IsCancelled(status) || response.begun()) return status;
  return Error(absl::IsDeadlineExceeded(status) ? 504 : 502, {}, status.message());
}

}  // namespace weft::http
