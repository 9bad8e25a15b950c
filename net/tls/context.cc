#include "weft/net/tls/context.h"

#include <mutex>
#include <utility>

#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/status.h"
#include "weft/net/tls/internal/engine.h"
#include "weft/net/tls/internal/settings.h"

namespace weft::tls {
namespace {

using SharedSettings = std::shared_ptr<const internal::Settings>;

template <typename Options>
absl::StatusOr<SharedSettings> Prepare(const Options& options) {
  auto prepare = [&] { return internal::Settings::For(options); };
  return InFiber() ? Offload(prepare) : prepare();
}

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

absl::StatusOr<Stream> ClientContext::Connect(weft::Stream& inner, std::string_view host) const {
  WEFT_ASSIGN_OR_RETURN(auto engine, internal::Engine::Create(settings_, std::string(host)));
  Stream stream(inner, std::move(engine));
  WEFT_RETURN_IF_ERROR(stream.Handshake(settings_->handshake_timeout));
  return stream;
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

absl::StatusOr<Stream> ServerContext::Accept(weft::Stream& inner) const {
  std::unique_lock lock(current_->mutex);
  const SharedSettings settings = current_->settings;
  lock.unlock();
  WEFT_ASSIGN_OR_RETURN(auto engine, internal::Engine::Create(settings, std::nullopt));
  Stream stream(inner, std::move(engine));
  WEFT_RETURN_IF_ERROR(stream.Handshake(settings->handshake_timeout));
  return stream;
}

}  // namespace weft::tls
