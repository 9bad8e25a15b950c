#include "weft/net/tls/internal/settings.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"

#ifndef OPENSSL_IS_BORINGSSL
#include <openssl/decoder.h>
#include <openssl/kdf.h>
#include <openssl/store.h>
#endif

namespace weft::tls::internal {
namespace {

absl::Status Invalid(std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("TLS: ", what, ": ", TakeError()));
}

Owned<BIO> Reader(std::string_view text) {
  return Owned<BIO>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Without this, the library would ask on the terminal.
int NoPassword(char*, int, int, void*) { return -1; }

// The library decodes a certificate's extensions on first use, and publishes them in a way that
// TSan cannot see. So that must happen before loops share it.
X509* Decoded(X509* certificate) {
  X509_get_extension_flags(certificate);
  return certificate;
}

absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(std::string_view pem,
                                                           std::string_view what) {
  const Owned<BIO> reader = Reader(pem);
  std::vector<Owned<X509>> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr))
    certificates.emplace_back(Decoded(next));
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return Invalid(absl::StrCat("cannot read ", what));
  ERR_clear_error();
  if (!certificates.empty()) return certificates;
  return absl::InvalidArgumentError(absl::StrCat("TLS: there is no PEM certificate in ", what));
}

absl::Status UseIdentity(SSL_CTX* context, const Identity& identity) {
  WEFT_ASSIGN_OR_RETURN(const auto chain,
                        ParseCertificates(identity.certificate_chain, "the certificate chain"));
  if (SSL_CTX_use_certificate(context, chain[0].get()) != 1)
    return Invalid("cannot use the certificate");
  for (size_t i = 1; i < chain.size(); ++i) {
    if (SSL_CTX_add1_chain_cert(context, chain[i].get()) != 1)
      return Invalid("cannot use the chain");
  }
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Reader(identity.private_key).get(), nullptr, NoPassword, nullptr));
  if (key == nullptr) {
    ERR_clear_error();
    return absl::InvalidArgumentError(
        absl::StrContains(identity.private_key, "ENCRYPTED")
            ? "TLS: the private key is encrypted; decrypt it with `openssl pkey`"
            : "TLS: there is no PEM private key");
  }
  if (X509_check_private_key(chain[0].get(), key.get()) != 1)
    return Invalid("the private key is not the certificate's");
  return SSL_CTX_use_PrivateKey(context, key.get()) == 1 ? absl::OkStatus()
                                                         : Invalid("cannot use the private key");
}

absl::Status Trust(SSL_CTX* context, std::string_view pem, bool name_them_to_clients) {
  WEFT_ASSIGN_OR_RETURN(const auto roots, ParseCertificates(pem, "the roots"));
  // Otherwise one that is not self-signed would load, and then vouch for nothing.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  for (const Owned<X509>& root : roots) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root.get()) != 1 ||
        (name_them_to_clients && SSL_CTX_add_client_CA(context, root.get()) != 1)) {
      return Invalid("cannot use the roots");
    }
  }
  return absl::OkStatus();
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
    return absl::FailedPreconditionError(
        "TLS: the system has no root certificates; install ca-certificates, or set SSL_CERT_FILE");
  }
  if (SSL_CTX_load_verify_locations(context, file, directory) != 1) {
    return Invalid(
        absl::StrCat("cannot load root certificates from ", file != nullptr ? file : directory));
  }
  const auto* const loaded = X509_STORE_get0_objects(SSL_CTX_get_cert_store(context));
  for (int i = 0; i < static_cast<int>(sk_X509_OBJECT_num(loaded)); ++i) {
    if (X509* root = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(loaded, i))) Decoded(root);
  }
  ERR_clear_error();
  return absl::OkStatus();
}

absl::StatusOr<SSL_CTX*> AddContext(Settings& settings) {
  ERR_clear_error();
  SSL_CTX* const context = settings.contexts.emplace_back(SSL_CTX_new(TLS_method())).get();
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
      SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1) {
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
  // With these off, reading never needs to write.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  return context;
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
  for (const std::string& protocol : options.alpn) {
    if (protocol.empty() || protocol.size() > 255)
      return absl::InvalidArgumentError("TLS: an ALPN name has 1 to 255 bytes");
    settings->alpn += static_cast<char>(protocol.size()) + protocol;
  }
  return settings;
}

const unsigned char* Bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

int ChooseProtocol(SSL*, const unsigned char** chosen, unsigned char* size,
                   const unsigned char* offered, unsigned offered_size, void* argument) {
  const std::string& own = static_cast<const Settings*>(argument)->alpn;
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, Bytes(own),
                                           own.size(), offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

int ChooseIdentity(SSL* ssl, int*, void* argument) {
  const char* const name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  if (name == nullptr) return SSL_TLSEXT_ERR_OK;
  for (const Owned<SSL_CTX>& context : static_cast<const Settings*>(argument)->contexts) {
    if (X509_check_host(SSL_CTX_get0_certificate(context.get()), name,
                        std::string_view(name).size(), 0, nullptr) != 1)
      continue;
    SSL_set_SSL_CTX(ssl, context.get());
    break;
  }
  return SSL_TLSEXT_ERR_OK;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Settings>> Settings::For(const ClientOptions& options) {
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Settings> settings, Begin(options));
  WEFT_ASSIGN_OR_RETURN(SSL_CTX* const context, AddContext(*settings));
  if (options.identity) WEFT_RETURN_IF_ERROR(UseIdentity(context, *options.identity));
  if (!options.alpn.empty() &&
      SSL_CTX_set_alpn_protos(context, Bytes(settings->alpn), settings->alpn.size()) != 0) {
    return Invalid("cannot offer those protocols");
  }
  if (options.insecure_skip_verification) return settings;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  WEFT_RETURN_IF_ERROR(options.roots.empty() ? TrustTheSystem(context)
                                             : Trust(context, options.roots, false));
  return settings;
}

absl::StatusOr<std::shared_ptr<const Settings>> Settings::For(const ServerOptions& options) {
  if (options.identities.empty())
    return absl::InvalidArgumentError("TLS: a server needs an identity");
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<Settings> settings, Begin(options));
  for (const Identity& identity : options.identities) {
    WEFT_ASSIGN_OR_RETURN(SSL_CTX* const context, AddContext(*settings));
    WEFT_RETURN_IF_ERROR(UseIdentity(context, identity));
    SSL_CTX_set_tlsext_servername_callback(context, ChooseIdentity);
    SSL_CTX_set_tlsext_servername_arg(context, settings.get());
    if (!options.alpn.empty()) SSL_CTX_set_alpn_select_cb(context, ChooseProtocol, settings.get());
    if (options.client_roots.empty()) continue;
    WEFT_RETURN_IF_ERROR(Trust(context, options.client_roots, true));
    SSL_CTX_set_verify(
        context,
        SSL_VERIFY_PEER |
            (options.client_certificate_is_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT),
        nullptr);
  }
  return settings;
}

}  // namespace weft::tls::internal
