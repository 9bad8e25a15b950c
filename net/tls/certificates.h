// Makes certificates for tests. Their keys are Ed25519, so handshakes always have the same length.
//
//   const weft::tls::TestAuthority authority;
//   auto server = weft::tls::ServerContext::Create({.identities = {authority.Issue("localhost")}});
//   auto client = weft::tls::ClientContext::Create({.roots = authority.root()});
//
// Its target is //net/tls:certificates, which is testonly.
//
// Threads: any.

#ifndef WEFT_NET_TLS_CERTIFICATES_H_
#define WEFT_NET_TLS_CERTIFICATES_H_

#include <string>

#include "absl/time/time.h"
#include "weft/net/tls/context.h"

namespace weft::tls {

class TestAuthority {
 public:
  TestAuthority();

  const std::string& root() const { return own_.certificate_chain; }

  // For a server or a client. `name` is a DNS name, perhaps with a wildcard, or a numeric address.
  // A negative `lifetime` makes one that has expired.
  Identity Issue(const std::string& name, absl::Duration lifetime = absl::Hours(24)) const;

 private:
  Identity own_;
};

}  // namespace weft::tls

#endif  // WEFT_NET_TLS_CERTIFICATES_H_
