#include "weft/net/tls/internal/credential.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/log.h"
#include "weft/coro/status.h"
#include "weft/net/tls/internal/key_files.h"

namespace weft::tls::internal {
namespace {

std::vector<std::string> NamesOrSubject(X509* certificate) {
  std::vector<std::string> names = AlternativeNames(certificate, {GEN_DNS, GEN_IPADD});
  if (names.empty()) names.push_back(SubjectOf(certificate));
  std::ranges::sort(names);
  return names;
}

bool IsPast(const ASN1_TIME* time) {
  int days = 0;
  int seconds = 0;
  return ASN1_TIME_diff(&days, &seconds, time, nullptr) == 1 && days >= 0 && seconds >= 0;
}

bool IsCurrent(X509* certificate) {
  return IsPast(X509_get0_notBefore(certificate)) && !IsPast(X509_get0_notAfter(certificate));
}

bool Issued(X509* issuer, X509* subject) { return X509_check_issued(issuer, subject) == X509_V_OK; }
bool IsFor(X509* certificate, EVP_PKEY* key) {
  return X509_check_private_key(certificate, key) == 1;
}

// One that is for `key` and has issued none of the others. A renewed one beats an expired one.
X509* FindLeaf(const std::vector<Owned<X509>>& all, EVP_PKEY* key) {
  X509* leaf = nullptr;
  for (const Owned<X509>& candidate : all) {
    auto issued = [&](const Owned<X509>& other) {
      return Issued(candidate.get(), other.get()) && !IsFor(other.get(), key) &&
             !Issued(other.get(), other.get());
    };
    if (!IsFor(candidate.get(), key) || std::ranges::any_of(all, issued)) continue;
    if (leaf == nullptr || (!IsCurrent(leaf) && IsCurrent(candidate.get()))) leaf = candidate.get();
  }
  return leaf;
}

Owned<X509> Share(X509* certificate) {
  X509_up_ref(certificate);
  return Owned<X509>(certificate);
}

// Puts each certificate after the one that it issued. Those that fit nowhere come last.
void SortChain(std::vector<Owned<X509>>& chain) {
  for (auto place = chain.begin() + 1; place != chain.end(); ++place) {
    const auto issuer = std::find_if(place, chain.end(), [&](const Owned<X509>& candidate) {
      return Issued(candidate.get(), std::prev(place)->get());
    });
    if (issuer == chain.end()) return;
    std::rotate(place, issuer, std::next(issuer));
  }
}

}  // namespace

absl::StatusOr<std::vector<Credential>> Credential::Parse(const Identity& identity,
                                                          std::string_view chain_name,
                                                          std::string_view key_name) {
  WEFT_ASSIGN_OR_RETURN(const auto all, ParseCertificates(identity.certificate_chain, chain_name));
  WEFT_ASSIGN_OR_RETURN(auto keys, ParseKeys(identity.private_key, key_name));
  const absl::Cleanup forget_mismatches = ERR_clear_error;
  std::vector<Credential> credentials;
  for (Owned<EVP_PKEY>& key : keys) {
    X509* const leaf = FindLeaf(all, key.get());
    if (leaf == nullptr) continue;
    credentials.emplace_back().key_ = std::move(key);
    credentials.back().chain_.push_back(Share(leaf));
  }
  if (credentials.empty()) {
    const bool of_issuer =
        std::ranges::any_of(all, [&](const auto& one) { return IsFor(one.get(), keys[0].get()); });
    return InvalidInput(absl::StrCat("TLS: ", key_name,
                                     of_issuer ? " belongs to an issuer, not to the leaf, in "
                                               : " does not belong to any certificate in ",
                                     chain_name));
  }
  for (const Owned<X509>& certificate : all) {
    auto is_its_leaf = [&](const Credential& one) {
      return IsFor(certificate.get(), one.key_.get());
    };
    if (std::ranges::any_of(credentials, is_its_leaf)) continue;
    for (Credential& credential : credentials)
      credential.chain_.push_back(Share(certificate.get()));
  }
  for (Credential& credential : credentials) SortChain(credential.chain_);
  return credentials;
}

bool Credential::IsValidFor(std::string_view host) const {
  return X509_check_host(chain_[0].get(), host.data(), host.size(), 0, nullptr) == 1;
}

bool Credential::HasEveryNameOf(const Credential& other) const {
  return std::ranges::includes(NamesOrSubject(chain_[0].get()),
                               NamesOrSubject(other.chain_[0].get()));
}

#ifdef OPENSSL_IS_BORINGSSL

bool Credential::OfferOn(SSL* ssl) const {
  std::vector<bssl::UniquePtr<CRYPTO_BUFFER>> owners;
  std::vector<CRYPTO_BUFFER*> buffers;
  for (const Owned<X509>& certificate : chain_) {
    uint8_t* der = nullptr;
    const int size = i2d_X509(certificate.get(), &der);
    const bssl::UniquePtr<uint8_t> owner(der);
    if (size <= 0 || !owners.emplace_back(CRYPTO_BUFFER_new(der, size, nullptr))) return false;
    buffers.push_back(owners.back().get());
  }
  const bssl::UniquePtr<SSL_CREDENTIAL> offer(SSL_CREDENTIAL_new_x509());
  return offer && SSL_CREDENTIAL_set1_cert_chain(offer.get(), buffers.data(), buffers.size()) &&
         SSL_CREDENTIAL_set1_private_key(offer.get(), key_.get()) &&
         SSL_add1_credential(ssl, offer.get());
}

#else

bool Credential::OfferOn(SSL* ssl) const {
  STACK_OF(X509)* const issuers = sk_X509_new_null();
  const absl::Cleanup free = [issuers] { sk_X509_free(issuers); };
  for (size_t i = 1; i < chain_.size(); ++i) {
    if (sk_X509_push(issuers, chain_[i].get()) <= 0) return false;
  }
  return SSL_use_cert_and_key(ssl, chain_[0].get(), key_.get(), issuers, /*override=*/1) == 1;
}

#endif

void Credential::WarnOfDates() const {
  for (const Owned<X509>& certificate : chain_) {
    const ASN1_TIME* const first = X509_get0_notBefore(certificate.get());
    const ASN1_TIME* const last = X509_get0_notAfter(certificate.get());
    const bool expired = IsPast(last);
    if (!expired && IsPast(first)) continue;
    const Owned<BIO> date(BIO_new(BIO_s_mem()));
    ASN1_TIME_print(date.get(), expired ? last : first);
    LogWarning(absl::StrCat("TLS: the certificate for ", SubjectOf(certificate.get()),
                            expired ? " expired on " : " is not valid until ",
                            Contents(date.get())));
  }
}

}  // namespace weft::tls::internal
