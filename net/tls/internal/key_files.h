// Reads certificates and keys in the forms that people keep them in: PEM however it is indented,
// DER, and PKCS#12 that has no password. `what` names the text in errors, as in "the roots".

#ifndef WEFT_NET_TLS_INTERNAL_KEY_FILES_H_
#define WEFT_NET_TLS_INTERNAL_KEY_FILES_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/net/tls/internal/openssl.h"

namespace weft::tls::internal {

// At least one. Nothing that looks like a certificate is passed over in silence, unless it is
// commented out.
absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(std::string_view text,
                                                           std::string_view what);

// At least one.
absl::StatusOr<std::vector<Owned<EVP_PKEY>>> ParseKeys(std::string_view text,
                                                       std::string_view what);

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_KEY_FILES_H_
