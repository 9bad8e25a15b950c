// An Identity, decoded: a key, its certificate, and the rest of the chain in order.
//
// Threads: any number may use one at once.

#ifndef WEFT_NET_TLS_INTERNAL_CREDENTIAL_H_
#define WEFT_NET_TLS_INTERNAL_CREDENTIAL_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/net/tls/context.h"
#include "weft/net/tls/internal/openssl.h"

namespace weft::tls::internal {

class Credential {
 public:
  // One for each key that has a certificate. The names are what errors call the two texts.
  static absl::StatusOr<std::vector<Credential>> Parse(const Identity& identity,
                                                       std::string_view chain_name,
                                                       std::string_view key_name);

  bool IsValidFor(std::string_view host) const;
  bool HasEveryNameOf(const Credential& other) const;
  int key_type() const { return EVP_PKEY_id(key_.get()); }

  // Adds it to those that the library chooses from, by what the peer can use. There may be one for
  // each type of key.
  bool OfferOn(SSL* ssl) const;

  // Logs each certificate that has expired, or is not yet valid.
  void WarnOfDates() const;

 private:
  Owned<EVP_PKEY> key_;
  std::vector<Owned<X509>> chain_;  // The leaf first.
};

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_CREDENTIAL_H_
