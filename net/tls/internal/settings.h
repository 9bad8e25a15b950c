// Options, turned into the library's context. Never changed once made.

#ifndef WEFT_NET_TLS_INTERNAL_SETTINGS_H_
#define WEFT_NET_TLS_INTERNAL_SETTINGS_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/status.h"
#include "weft/net/tls/context.h"
#include "weft/net/tls/internal/credential.h"
#include "weft/net/tls/internal/openssl.h"
#include "weft/net/tls/internal/sessions.h"

namespace weft::tls::internal {

// Protocols' names, in ALPN's wire format.
absl::StatusOr<std::string> EncodeAlpn(const auto& names) {
  std::string list;
  for (const std::string_view name : names) {
    if (name.empty() || name.size() > 255)
      return InvalidInput("TLS: an ALPN name has 1 to 255 bytes");
    (list += static_cast<char>(name.size())) += name;
  }
  return list;
}

struct Settings {
  // These may read the disk, and take milliseconds.
  static absl::StatusOr<std::shared_ptr<const Settings>> For(const ClientOptions& options);
  static absl::StatusOr<std::shared_ptr<const Settings>> For(const ServerOptions& options);
  // Whether the identity could be used. The names are what errors call its two texts.
  static absl::Status Check(const Identity& identity, std::string_view chain_name,
                            std::string_view key_name);

  Owned<SSL_CTX> context;
  std::vector<Credential> credentials;
  // For a peer that asks for no name, or an unknown one: the first, and others for all its names.
  std::vector<const Credential*> defaults;
  std::string alpn;  // In wire format.
  absl::Duration handshake_timeout;
  // Null unless sessions are resumed.
  std::unique_ptr<SessionCache> sessions;
  std::unique_ptr<TicketKeys> ticket_keys;
};

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_SETTINGS_H_
