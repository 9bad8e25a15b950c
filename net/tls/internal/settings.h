// Options, turned into the library's contexts. Never changed once made.

#ifndef WEFT_NET_TLS_INTERNAL_SETTINGS_H_
#define WEFT_NET_TLS_INTERNAL_SETTINGS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/net/tls/context.h"
#include "weft/net/tls/internal/openssl.h"

namespace weft::tls::internal {

struct Settings {
  // These may read the disk, and take milliseconds.
  static absl::StatusOr<std::shared_ptr<const Settings>> For(const ClientOptions& options);
  static absl::StatusOr<std::shared_ptr<const Settings>> For(const ServerOptions& options);

  std::vector<Owned<SSL_CTX>> contexts;  // A server has one for each identity.
  std::string alpn;                      // In wire format.
  absl::Duration handshake_timeout;
};

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_SETTINGS_H_
