#include "weft/net/tls/context.h"

#include <netinet/tcp.h>

#include <cerrno>
#include <mutex>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/status.h"
#include "weft/net/socket.h"
#include "weft/net/tcp.h"
#include "weft/net/tls/internal/engine.h"
#include "weft/net/tls/internal/settings.h"

namespace weft::tls {
namespace {

constexpr std::string_view kResumptionPayload = "weft/tls-resumption";

using SharedSettings = std::shared_ptr<const internal::Settings>;

template <typename Options>
absl::StatusOr<SharedSettings> Prepare(const Options& options) {
  auto prepare = [&] { return internal::Settings::For(options); };
  return InFiber() ? Offload(prepare) : prepare();
}

// The length of a ticket depends on real randomness, which would keep a seed from replaying.
bool IsReal() { return &CurrentLoop().host() == &Host::Kernel(); }

}  // namespace

absl::StatusOr<Identity> Identity::Load(std::string_view certificate_path,
                                        std::string_view key_path) {
  constexpr size_t kMaxFile = size_t{1} << 20;
  Identity identity;
  WEFT_ASSIGN_OR_RETURN(identity.certificate_chain, ReadFile(certificate_path, kMaxFile));
  WEFT_ASSIGN_OR_RETURN(identity.private_key, ReadFile(key_path, kMaxFile));
  WEFT_RETURN_IF_ERROR(Offload([&] {
    return internal::Settings::Check(identity, EscapeForLog(certificate_path),
                                     EscapeForLog(key_path));
  }));
  return identity;
}

absl::StatusOr<ClientContext> ClientContext::Create(const ClientOptions& options) {
  ClientContext context;
  WEFT_ASSIGN_OR_RETURN(context.settings_, Prepare(options));
  return context;
}

absl::StatusOr<Stream> ClientContext::Connect(
    weft::Stream& inner, std::string_view host,
    absl::Span<const std::string_view> default_alpn) const {
  WEFT_ASSIGN_OR_RETURN(auto engine, internal::Engine::Create(settings_, std::string(host)));
  if (settings_->alpn.empty() && !default_alpn.empty()) {
    WEFT_ASSIGN_OR_RETURN(const std::string protocols, internal::EncodeAlpn(default_alpn));
    if (SSL_set_alpn_protos(engine->ssl(), reinterpret_cast<const unsigned char*>(protocols.data()),
                            protocols.size()) != 0)
      return OutOfMemory();
  }
  if (settings_->sessions != nullptr && IsReal()) {
    const auto* const socket = dynamic_cast<const net::SocketStream*>(&inner);
    engine->ResumeAs(
        absl::StrCat(host, " ", socket != nullptr ? socket->peer_address().ToString() : ""));
  }
  Stream stream(inner, std::move(engine));
  absl::Status status = stream.Handshake(settings_->handshake_timeout);
  if (status.ok()) return stream;
  if (absl::IsUnavailable(status) && ErrnoOf(status) == EPROTO && stream.engine_->GiveUpResuming())
    status.SetPayload(kResumptionPayload, absl::Cord());
  return status;
}

bool FailedToResume(const absl::Status& status) {
  return status.GetPayload(kResumptionPayload).has_value();
}

struct ServerContext::Current {
  std::mutex mutex;
  SharedSettings settings;
};

absl::StatusOr<ServerContext> ServerContext::Create(const ServerOptions& options) {
  ServerContext context;
  context.current_ = std::make_shared<Current>();
  WEFT_RETURN_IF_ERROR(context.Reload(options));
  return context;
}

absl::Status ServerContext::Reload(const ServerOptions& options) {
  WEFT_ASSIGN_OR_RETURN(SharedSettings settings, Prepare(options));
  const std::lock_guard lock(current_->mutex);
  current_->settings.swap(settings);
  return absl::OkStatus();
}

absl::StatusOr<Stream> ServerContext::Accept(
    weft::Stream& inner, absl::Span<const std::string_view> default_alpn) const {
  std::unique_lock lock(current_->mutex);
  const SharedSettings settings = current_->settings;
  lock.unlock();
  WEFT_ASSIGN_OR_RETURN(auto engine, internal::Engine::Create(settings, std::nullopt));
  WEFT_ASSIGN_OR_RETURN(std::string protocols, internal::EncodeAlpn(default_alpn));
  engine->default_alpn = &protocols;
  if (settings->ticket_keys != nullptr && IsReal()) engine->IssueTickets(Now());
  Stream stream(inner, std::move(engine));
  WEFT_RETURN_IF_ERROR(stream.Handshake(settings->handshake_timeout));
  stream.engine_->default_alpn = nullptr;
  // Nothing answers a TLS 1.3 client's last message. With Nagle's algorithm on, its request would
  // wait 40 ms for the delayed acknowledgement.
  if (auto* tcp = dynamic_cast<net::TcpStream*>(&inner);
      tcp != nullptr && IsReal() && !stream.HasBufferedInput())
    net::SetSocketOption(*tcp, IPPROTO_TCP, TCP_QUICKACK, 1).IgnoreError();
  return stream;
}

}  // namespace weft::tls
