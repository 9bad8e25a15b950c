#include "weft/net/tls/internal/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "weft/coro/status.h"
#include "weft/net/tls/internal/engine.h"
#include "weft/net/tls/internal/key_files.h"
#include "weft/threadpool/file_steps.h"

#ifndef OPENSSL_IS_BORINGSSL
#include <openssl/decoder.h>
#include <openssl/kdf.h>
#include <openssl/store.h>
#endif

namespace weft::tls::internal {
namespace {

constexpr size_t kMaxBundle = size_t{64} << 20;

absl::Status Invalid(std::string_view what) {
  return InvalidInput(absl::StrCat("TLS: ", what, ": ", TakeError()));
}

absl::Status Trust(SSL_CTX* context, std::string_view text, std::string_view what,
                   bool name_them_to_clients = false) {
  WEFT_ASSIGN_OR_RETURN(const auto roots, ParseCertificates(text, what));
  for (const Owned<X509>& root : roots) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root.get()) != 1 ||
        (name_them_to_clients && SSL_CTX_add_client_CA(context, root.get()) != 1)) {
      return Invalid(absl::StrCat("cannot use ", what));
    }
  }
  return absl::OkStatus();
}

absl::Status TrustGivenRoots(SSL_CTX* context, std::string_view text, bool for_clients) {
  // Otherwise one that is not self-signed would load, and then vouch for nothing.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  return Trust(context, text, for_clients ? "client_roots" : "roots", for_clients);
}

// The library's own default is wherever it was built to look, which need not be this system's.
absl::Status TrustTheSystem(SSL_CTX* context) {
  auto variable = [](const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : nullptr;
  };
  const char* file = variable("SSL_CERT_FILE");
  const char* const directory = variable("SSL_CERT_DIR");
  for (const char* usual :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (file == nullptr && directory == nullptr && access(usual, R_OK) == 0) file = usual;
  }
  if (file == nullptr && directory == nullptr) {
    return FromDependency(absl::FailedPreconditionError(
        "TLS: the system has no root certificates; install ca-certificates, or set SSL_CERT_FILE"));
  }
  // It may be a list. The library looks there only during a handshake, and then blames the peer.
  if (file == nullptr && !absl::StrContains(directory, ':') && access(directory, X_OK) != 0)
    return ErrnoStatus(errno, "TLS: read root certificates from", directory);
  if (directory != nullptr && SSL_CTX_load_verify_locations(context, nullptr, directory) != 1)
    return Invalid(absl::StrCat("cannot load root certificates from ", directory));
  if (file == nullptr) return absl::OkStatus();
  const Result<std::string> text = blocking::ReadFile(FileSystem::Kernel(), file, kMaxBundle);
  if (!text.ok()) return ErrnoStatus(text.error(), "TLS: read root certificates from", file);
  return Trust(context, *text, EscapeForLog(file));
}

// Of the TLS 1.2 ciphers that the system's configuration allows, those that are forward-secret and
// authenticated.
std::string StrongCiphers(const SSL_CTX* context) {
  std::string names;
  const auto* const allowed = SSL_CTX_get_ciphers(context);
  for (int i = 0; i < static_cast<int>(sk_SSL_CIPHER_num(allowed)); ++i) {
    const std::string_view name = SSL_CIPHER_get_name(sk_SSL_CIPHER_value(allowed, i));
    if (name.starts_with("ECDHE-") && !absl::StrContains(name, "PSK") &&
        (absl::StrContains(name, "-AES128-GCM") || absl::StrContains(name, "-AES256-GCM") ||
         absl::StrContains(name, "CHACHA20"))) {
      absl::StrAppend(&names, names.empty() ? "" : ":", name);
    }
  }
  return names;
}

// It only ever tightens what the system's configuration has set.
absl::Status MakeContext(Settings& settings, Version min_version) {
  ERR_clear_error();
  settings.context.reset(SSL_CTX_new(TLS_method()));
  SSL_CTX* const context = settings.context.get();
  if (context == nullptr) return Invalid("cannot make a context");
  const std::string ciphers = StrongCiphers(context);
  const int wanted =
      min_version == Version::kTls13 || ciphers.empty() ? TLS1_3_VERSION : TLS1_2_VERSION;
  const int minimum = std::max(wanted, static_cast<int>(SSL_CTX_get_min_proto_version(context)));
  if (const int maximum = static_cast<int>(SSL_CTX_get_max_proto_version(context));
      maximum != 0 && maximum < minimum) {
    return FromDependency(absl::FailedPreconditionError(
        "TLS: the MaxProtocol of the system's OpenSSL configuration is below the minimum version"));
  }
  if (SSL_CTX_set_min_proto_version(context, minimum) != 1 ||
      (!ciphers.empty() && SSL_CTX_set_cipher_list(context, ciphers.c_str()) != 1)) {
    return Invalid("cannot make a context");
  }
#ifdef OPENSSL_IS_BORINGSSL
  // Its own list lacks Ed25519 and P-521, which OpenSSL accepts.
  if (SSL_CTX_set1_sigalgs_list(context,
                                "ECDSA+SHA256:RSA-PSS+SHA256:RSA+SHA256:ed25519:ECDSA+SHA384:"
                                "RSA-PSS+SHA384:RSA+SHA384:ECDSA+SHA512:RSA-PSS+SHA512:"
                                "RSA+SHA512") != 1) {
    return Invalid("cannot make a context");
  }
#endif
  // With these off, reading never needs to write. Each connection turns tickets on for itself.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  return absl::OkStatus();
}

// OpenSSL adds each kind of algorithm to one table of names on first use, and publishes them in a
// way that TSan cannot see. So that must happen before threads make contexts or shake hands.
void LoadAlgorithms() {
#ifndef OPENSSL_IS_BORINGSSL
  OPENSSL_init_ssl(0, nullptr);
  auto load = [](auto... list) { (list(nullptr, [](auto*, void*) {}, nullptr), ...); };
  load(EVP_ASYM_CIPHER_do_all_provided, EVP_CIPHER_do_all_provided, EVP_KDF_do_all_provided,
       EVP_KEM_do_all_provided, EVP_KEYEXCH_do_all_provided, EVP_KEYMGMT_do_all_provided,
       EVP_MAC_do_all_provided, EVP_MD_do_all_provided, EVP_RAND_do_all_provided,
       EVP_SIGNATURE_do_all_provided, OSSL_DECODER_do_all_provided,
       OSSL_STORE_LOADER_do_all_provided);
#endif
}

template <typename Options>
absl::StatusOr<std::shared_ptr<Settings>> Begin(const Options& options) {
  static std::once_flag loaded;
  std::call_once(loaded, LoadAlgorithms);
  auto settings = std::make_shared<Settings>();
  settings->handshake_timeout = options.handshake_timeout;
  WEFT_ASSIGN_OR_RETURN(settings->alpn, EncodeAlpn(options.alpn));
  WEFT_RETURN_IF_ERROR(MakeContext(*settings, options.min_version));
  return settings;
}

const unsigned char* Bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

int ChooseProtocol(SSL* ssl, const unsigned char** chosen, unsigned char* size,
                   const unsigned char* offered, unsigned offered_size, void* argument) {
  const std::string& set = static_cast<const Settings*>(argument)->alpn;
  const auto* const own = set.empty() ? Engine::Of(ssl).default_alpn : &set;
  if (own != nullptr && !own->empty() &&
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, Bytes(*own), own->size(),
                            offered, offered_size) == OPENSSL_NPN_NEGOTIATED)
    return SSL_TLSEXT_ERR_OK;
  return set.empty() ? SSL_TLSEXT_ERR_NOACK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// RFC 6066 asks that of a server which chooses by the name.
int AcknowledgeName(SSL*, int*, void*) { return SSL_TLSEXT_ERR_OK; }

// Offers the first identity of each key type that fits the name. The library picks among those.
int OfferIdentities(SSL* ssl, void* argument) {
  const Settings& settings = *static_cast<const Settings*>(argument);
  const char* const name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  absl::InlinedVector<const Credential*, 4> fitting;
  if (name != nullptr && settings.credentials.size() > 1) {
    for (const Credential& credential : settings.credentials) {
      if (credential.IsValidFor(name)) fitting.push_back(&credential);
    }
  }
  if (fitting.empty()) fitting.assign(settings.defaults.begin(), settings.defaults.end());
  SSL_certs_clear(ssl);  // After a HelloRetryRequest this may be the second call.
  absl::InlinedVector<int, 4> key_types;
  for (const Credential* credential : fitting) {
    if (std::ranges::count(key_types, credential->key_type()) > 0) continue;
    key_types.push_back(credential->key_type());
    if (!credential->OfferOn(ssl)) return 0;
  }
  return 1;
}

absl::Status AddIdentity(Settings& settings, const Identity& identity, std::string_view chain_name,
                         std::string_view key_name) {
  WEFT_ASSIGN_OR_RETURN(auto credentials, Credential::Parse(identity, chain_name, key_name));
  for (Credential& credential : credentials) {
    // So that a key which is too weak, say, is refused now and not in each handshake.
    const Owned<SSL> trial(SSL_new(settings.context.get()));
    if (trial == nullptr || !credential.OfferOn(trial.get()))
      return Invalid(absl::StrCat("cannot use ", chain_name));
    settings.credentials.push_back(std::move(credential));
  }
  return absl::OkStatus();
}

absl::Status UseIdentities(Settings& settings, absl::Span<const Identity> identities) {
  for (size_t i = 0; i < identities.size(); ++i) {
    const std::string whose = identities.size() == 1 ? "" : absl::StrCat(" of identities[", i, "]");
    WEFT_RETURN_IF_ERROR(
        AddIdentity(settings, identities[i], "the certificate chain" + whose, "the key" + whose));
  }
  for (const Credential& credential : settings.credentials) {
    credential.WarnOfDates();
    if (credential.HasEveryNameOf(settings.credentials[0]))
      settings.defaults.push_back(&credential);
  }
  SSL_CTX_set_cert_cb(settings.context.get(), OfferIdentities, &settings);
  return absl::OkStatus();
}

}  // namespace

absl::Status Settings::Check(const Identity& identity, std::string_view chain_name,
                             std::string_view key_name) {
  WEFT_ASSIGN_OR_RETURN(const std::shared_ptr<Settings> settings, Begin(ServerOptions()));
  return AddIdentity(*settings, identity, chain_name, key_name);
}

absl::StatusOr<std::shared_ptr<const Settings>> Settings::For(const ClientOptions& options) {
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Settings> settings, Begin(options));
  SSL_CTX* const context = settings->context.get();
  if (options.identity) WEFT_RETURN_IF_ERROR(UseIdentities(*settings, {&*options.identity, 1}));
  if (!options.alpn.empty() &&
      SSL_CTX_set_alpn_protos(context, Bytes(settings->alpn), settings->alpn.size()) != 0) {
    return Invalid("cannot offer those protocols");
  }
  if (options.resume_sessions) {
    settings->sessions = std::make_unique<SessionCache>();
    Resumption::PrepareClient(context);
  }
  if (options.insecure_skip_verification) return settings;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  WEFT_RETURN_IF_ERROR(options.roots.empty() ? TrustTheSystem(context)
                                             : TrustGivenRoots(context, options.roots, false));
  return settings;
}

absl::StatusOr<std::shared_ptr<const Settings>> Settings::For(const ServerOptions& options) {
  if (options.identities.empty()) return InvalidInput("TLS: a server needs an identity");
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Settings> settings, Begin(options));
  SSL_CTX* const context = settings->context.get();
  WEFT_RETURN_IF_ERROR(UseIdentities(*settings, options.identities));
  SSL_CTX_set_tlsext_servername_callback(context, AcknowledgeName);
  SSL_CTX_set_alpn_select_cb(context, ChooseProtocol, settings.get());
  if (options.resume_sessions) {
    settings->ticket_keys = std::make_unique<TicketKeys>();
    Resumption::PrepareServer(context);
  }
  if (options.client_roots.empty()) return settings;
  WEFT_RETURN_IF_ERROR(TrustGivenRoots(context, options.client_roots, true));
  const int required = options.client_certificate_is_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | required, nullptr);
  return settings;
}

}  // namespace weft::tls::internal
