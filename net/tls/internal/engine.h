// One connection's TLS state. It works on memory only, so no call waits.

#ifndef WEFT_NET_TLS_INTERNAL_ENGINE_H_
#define WEFT_NET_TLS_INTERNAL_ENGINE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/tls/internal/openssl.h"
#include "weft/net/tls/internal/settings.h"

namespace weft::tls::internal {

class Engine {
 public:
  // Empty if more must be fed first.
  using Step = absl::StatusOr<std::optional<size_t>>;

  // A server if there is no `host`.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(std::shared_ptr<const Settings> settings,
                                                        std::optional<std::string> host);

  SSL* ssl() const { return ssl_.get(); }

  void Feed(std::string_view encrypted);
  void TakeOutput(std::string& encrypted);

  Step Handshake();
  // 0 after close_notify.
  Step Read(std::span<char> buffer);
  // Takes all of `bytes`, or none if Read has stopped inside a message such as a session ticket.
  Step Write(std::string_view bytes);
  // False if more must be fed first, as for Write.
  bool WriteCloseNotify();

 private:
  template <typename Call>
  Step Run(Call call);
  size_t PendingOutput() const { return BIO_ctrl_pending(SSL_get_wbio(ssl())); }

  std::shared_ptr<const Settings> settings_;  // The library's callbacks point into it.
  Owned<SSL> ssl_;
  std::string host_;
  absl::Status failure_;  // After one, the library must not be called again.
};

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_ENGINE_H_
