#include "weft/net/tls/certificates.h"

#include <initializer_list>
#include <utility>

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

Owned<X509_NAME> CommonName(const std::string& text) {
  Owned<X509_NAME> name(X509_NAME_new());
  const std::string kept = text.substr(0, 64);  // The most that it holds.
  Check(X509_NAME_add_entry_by_txt(name.get(), "CN", MBSTRING_ASC,
                                   reinterpret_cast<const unsigned char*>(kept.c_str()), -1, -1,
                                   0) == 1);
  return name;
}

using Extensions = std::initializer_list<std::pair<int, std::string>>;

// Self-signed if there is no `issuer`.
Identity Make(const std::string& name, absl::Duration lifetime, Extensions extensions,
              const Identity* issuer) {
  const Owned<EVP_PKEY> key = NewKey();
  const Owned<X509> certificate(X509_new());
  X509* const raw = certificate.get();
  Owned<X509> parent;
  Owned<EVP_PKEY> signer;
  if (issuer != nullptr) {
    const std::string both = issuer->certificate_chain + issuer->private_key;
    const Owned<BIO> reader(BIO_new_mem_buf(both.c_str(), -1));
    parent.reset(PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr));
    signer.reset(PEM_read_bio_PrivateKey(reader.get(), nullptr, nullptr, nullptr));
  }
  X509_set_version(raw, 2);
  ASN1_INTEGER_set(X509_get_serialNumber(raw), parent ? 2 : 1);
  X509_gmtime_adj(X509_getm_notBefore(raw), -7 * 24 * 3600);
  X509_gmtime_adj(X509_getm_notAfter(raw), absl::ToInt64Seconds(lifetime));
  X509_set_subject_name(raw, CommonName(name).get());
  X509_set_issuer_name(raw, X509_get_subject_name(parent ? parent.get() : raw));
  X509_set_pubkey(raw, key.get());
  X509V3_CTX context{};
  X509V3_set_ctx(&context, parent ? parent.get() : raw, raw, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION> made(X509V3_EXT_nconf_nid(nullptr, &context, kind, value.c_str()));
    Check(made != nullptr && X509_add_ext(raw, made.get(), -1) == 1);
  }
  Check(X509_sign(raw, signer ? signer.get() : key.get(), nullptr) > 0);

  const Owned<BIO> chain(BIO_new(BIO_s_mem()));
  const Owned<BIO> secret(BIO_new(BIO_s_mem()));
  Check(PEM_write_bio_X509(chain.get(), raw) == 1 &&
        PEM_write_bio_PrivateKey(secret.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) ==
            1);
  return {std::string(internal::Contents(chain.get())),
          std::string(internal::Contents(secret.get()))};
}

}  // namespace

// Strict clients, such as Python's, insist on the key's usage and identifiers.
TestAuthority::TestAuthority()
    : own_(Make("Weft test authority", absl::Hours(24 * 365),
                {{NID_basic_constraints, "critical,CA:TRUE"},
                 {NID_key_usage, "critical,keyCertSign"},
                 {NID_subject_key_identifier, "hash"}},
                nullptr)) {}

Identity TestAuthority::Issue(const std::string& name, absl::Duration lifetime) const {
  const bool numeric = name != "localhost" && SocketAddress::FromHost(name, 0);
  return Make(name, lifetime,
              {{NID_subject_alt_name, (numeric ? "IP:" : "DNS:") + name},
               {NID_authority_key_identifier, "keyid"}},
              &own_);
}

}  // namespace weft::tls
