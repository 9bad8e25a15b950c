#include "weft/net/tls/internal/engine.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <new>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/loop/address.h"

namespace weft::tls::internal {
namespace {

constexpr size_t kMaxAnswers = size_t{64} << 10;

bool ExpectHost(SSL* ssl, const std::string& host) {
  X509_VERIFY_PARAM* const checks = SSL_get0_param(ssl);
  const auto address = SocketAddress::FromHost(host, 0);
  if (address && !absl::EqualsIgnoreCase(host, "localhost")) {
    const std::string numeric = address->host();
    return X509_VERIFY_PARAM_set1_ip_asc(checks, numeric.substr(0, numeric.find('%')).c_str()) == 1;
  }
  // The library takes an empty name as "check nothing", and a leading dot as "any subdomain".
  const std::string name(absl::StripSuffix(host, "."));
  if (name.empty() || name.starts_with('.') || absl::StrContains(name, '\0')) return false;
  X509_VERIFY_PARAM_set_hostflags(
      checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  return X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) == 1 &&
         SSL_set_tlsext_host_name(ssl, name.c_str()) == 1;
}

// OpenSSL keeps them only for callers to look at, and an ML-KEM key takes over 6 KiB. Setting a
// key's type frees what it holds.
void DropEphemeralKeys([[maybe_unused]] SSL* ssl) {
#ifndef OPENSSL_IS_BORINGSSL
  for (const int which : {SSL_CTRL_GET_TMP_KEY, SSL_CTRL_GET_PEER_TMP_KEY}) {
    EVP_PKEY* key = nullptr;
    if (SSL_ctrl(ssl, which, 0, static_cast<void*>(&key)) == 1)
      EVP_PKEY_set_type(Owned<EVP_PKEY>(key).get(), EVP_PKEY_X25519);
  }
  if (SSL_is_server(ssl) != 0) SSL_certs_clear(ssl);
  ERR_clear_error();
#endif
}

}  // namespace

// The library's own memory BIO copies once more, and never shrinks.
const BIO_METHOD* Engine::Method() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "weft");
    BIO_meth_set_read(made, [](BIO* bio, char* into, int size) {
      net::InputBuffer& input = static_cast<Engine*>(BIO_get_data(bio))->input_;
      BIO_clear_retry_flags(bio);
      if (input.bytes().empty()) return BIO_set_retry_read(bio), -1;
      const size_t copied = input.bytes().copy(into, size);
      input.Consume(copied);
      return static_cast<int>(copied);
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      BIO_clear_retry_flags(bio);
      try {
        BorrowBuffer(static_cast<Engine*>(BIO_get_data(bio))->output_).append(bytes, size);
        return size;
      } catch (const std::bad_alloc&) {
        return -1;
      }
    });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
    return made;
  }();
  return method;
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(std::shared_ptr<const Settings> settings,
                                                       std::optional<std::string> host) {
  auto engine = std::make_unique<Engine>();
  engine->ssl_.reset(SSL_new(settings->context.get()));
  engine->settings_ = std::move(settings);
  SSL* const ssl = engine->ssl();
  BIO* const bio = ssl != nullptr ? BIO_new(Method()) : nullptr;
  if (bio == nullptr)
    return FromDependency(absl::ResourceExhaustedError(absl::StrCat("TLS: ", TakeError())));
  BIO_set_data(bio, engine.get());
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl, bio, bio);
  if (!host) {
    SSL_set_accept_state(ssl);
    return engine;
  }
  SSL_set_connect_state(ssl);
  engine->host_ = " with " + EscapeForLog(*host);
  if (ExpectHost(ssl, *host)) return engine;
  ERR_clear_error();
  return InvalidInput(absl::StrCat("TLS: \"", EscapeForLog(*host), "\" is not a host name"));
}

void Engine::ResumeAs(std::string key) {
  resumption_.BeginClient(ssl(), *settings_->sessions, std::move(key));
}

void Engine::IssueTickets(Instant now) {
  resumption_.BeginServer(ssl(), *settings_->ticket_keys, now);
}

void Engine::TakeOutput(std::string& encrypted) {
  if (encrypted.empty()) encrypted.swap(output_);
  encrypted += output_;
  ReturnBuffer(output_);
}

bool Engine::HasInput() const {
  return !input_.bytes().empty() || SSL_pending(ssl()) > 0 || !failure_.ok() ||
         (SSL_get_shutdown(ssl()) & SSL_RECEIVED_SHUTDOWN) != 0;
}

template <typename Call>
Engine::Step Engine::Run(Call call) {
  if (!failure_.ok()) return failure_;
  ERR_clear_error();
  const int result = call();
  const int error = SSL_get_error(ssl(), result);
  if (error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN || error == SSL_ERROR_WANT_READ) {
    ERR_clear_error();
    return error == SSL_ERROR_WANT_READ ? std::nullopt : std::optional<size_t>(std::max(result, 0));
  }
  const std::string reason = TakeError();
  const long verdict = SSL_get_verify_result(ssl());
  // The second is how BoringSSL says that it has not checked one.
  if (verdict != X509_V_OK && verdict != X509_V_ERR_INVALID_CALL &&
      SSL_get_verify_mode(ssl()) != SSL_VERIFY_NONE) {
    const std::string why = absl::StrCat("TLS", host_, ": the peer's certificate is refused: ",
                                         X509_verify_cert_error_string(verdict));
    return failure_ = WithErrno(absl::UnauthenticatedError(why), EPROTO);
  }
  return failure_ =
             WithErrno(absl::UnavailableError(absl::StrCat("TLS", host_, ": ", reason)), EPROTO);
}

Engine::Step Engine::Handshake() {
  Step step = Run([this] { return SSL_do_handshake(ssl()); });
  if (step.ok() && step->value_or(0) > 0) DropEphemeralKeys(ssl());
  return step;
}

Engine::Step Engine::Read(std::span<char> buffer) {
  const size_t queued = output_.size();
  Step step = Run([&] {
    return SSL_read(ssl(), buffer.data(),
                    static_cast<int>(std::min<size_t>(buffer.size(), INT_MAX)));
  });
  if (!step.ok() || output_.size() == queued) return step;
  // Answers go out only with the next write. A peer would wait for the one that refuses to
  // renegotiate, and can ask for key updates without end.
  const bool renegotiates = SSL_version(ssl()) == TLS1_2_VERSION;
  if (!renegotiates && output_.size() <= kMaxAnswers) return step;
  const char* const cause = renegotiates ? "renegotiation is refused" : "too many key updates";
  failure_ = WithErrno(absl::UnavailableError(absl::StrCat("TLS", host_, ": ", cause)), EPROTO);
  return step->has_value() ? step : failure_;
}

Engine::Step Engine::Write(std::string_view bytes) {
  resumption_.BeforeWrite(ssl());
  const Step step =
      Run([&] { return SSL_write(ssl(), bytes.data(), static_cast<int>(bytes.size())); });
  if (!step.ok() || step->value_or(bytes.size()) == bytes.size()) return step;
  return ErrnoStatus(EPIPE, "TLS write");
}

bool Engine::WriteCloseNotify() {
  if (SSL_in_init(ssl()) != 0) {
    if (const Step step = Handshake(); step.ok() && !*step) return false;
  }
  if (!failure_.ok()) return true;  // The library has queued an alert instead.
  ERR_clear_error();
  SSL_shutdown(ssl());
  ERR_clear_error();
  return true;
}

}  // namespace weft::tls::internal
