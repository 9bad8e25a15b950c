#include "weft/net/tls/certificates.h"

#include "weft/loop/address.h"
#include "weft/net/tls/internal/openssl.h"
#include "weft/queue/require.h"

namespace weft::tls {
namespace {

using internal::Owned;

void Check(bool ok) { WEFT_REQUIRE(ok, "the TLS library could not make a test certificate"); }

Owned<EVP_PKEY> NewKey() {
  const Owned<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new_id(EVP_PKEY_ED25519, nullptr));
  EVP_PKEY* key = nullptr;
  Check(EVP_PKEY_keygen_init(context.get()) == 1 && EVP_PKEY_keygen(context.get(), &key) == 1);
  return Owned<EVP_PKEY>(key);
}

void SetName(X509_NAME* name, const std::string& text) {
  Check(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                   reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1,
                                   0) == 1);
}

constexpr char kAuthorityName[] = "Weft test authority";

// Self-signed if there is no `signer`.
Identity Make(const std::string& name, absl::Duration lifetime, int extension,
              const std::string& value, EVP_PKEY* signer) {
  const Owned<EVP_PKEY> key = NewKey();
  const Owned<X509> certificate(X509_new());
  X509* const raw = certificate.get();
  X509_set_version(raw, 2);
  ASN1_INTEGER_set(X509_get_serialNumber(raw), signer != nullptr ? 2 : 1);
  X509_gmtime_adj(X509_getm_notBefore(raw), -7 * 24 * 3600);
  X509_gmtime_adj(X509_getm_notAfter(raw), absl::ToInt64Seconds(lifetime));
  SetName(X509_get_subject_name(raw), name.substr(0, 64));  // The most that it holds.
  SetName(X509_get_issuer_name(raw), kAuthorityName);
  X509_set_pubkey(raw, key.get());
  X509_EXTENSION* const made = X509V3_EXT_nconf_nid(nullptr, nullptr, extension, value.c_str());
  Check(made != nullptr && X509_add_ext(raw, made, -1) == 1);
  X509_EXTENSION_free(made);
  Check(X509_sign(raw, signer != nullptr ? signer : key.get(), nullptr) > 0);

  const Owned<BIO> chain(BIO_new(BIO_s_mem()));
  const Owned<BIO> secret(BIO_new(BIO_s_mem()));
  Check(PEM_write_bio_X509(chain.get(), raw) == 1 &&
        PEM_write_bio_PrivateKey(secret.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) ==
            1);
  return {std::string(internal::Contents(chain.get())),
          std::string(internal::Contents(secret.get()))};
}

}  // namespace

TestAuthority::TestAuthority()
    : own_(Make(kAuthorityName, absl::Hours(24 * 365), NID_basic_constraints, "critical,CA:TRUE",
                nullptr)) {}

Identity TestAuthority::Issue(const std::string& name, absl::Duration lifetime) const {
  const Owned<BIO> reader(BIO_new_mem_buf(own_.private_key.c_str(), -1));
  const Owned<EVP_PKEY> signer(PEM_read_bio_PrivateKey(reader.get(), nullptr, nullptr, nullptr));
  const bool numeric = name != "localhost" && SocketAddress::FromHost(name, 0);
  return Make(name, lifetime, NID_subject_alt_name, (numeric ? "IP:" : "DNS:") + name,
              signer.get());
}

}  // namespace weft::tls
