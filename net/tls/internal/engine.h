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
#include "weft/loop/instant.h"
#include "weft/net/input_buffer.h"
#include "weft/net/tls/internal/openssl.h"
#include "weft/net/tls/internal/sessions.h"
#include "weft/net/tls/internal/settings.h"

namespace weft::tls::internal {

class Engine {
 public:
  // Empty if more must be fed first.
  using Step = absl::StatusOr<std::optional<size_t>>;

  // A server if there is no `host`.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(std::shared_ptr<const Settings> settings,
                                                        std::optional<std::string> host);

  static Engine& Of(SSL* ssl) { return *static_cast<Engine*>(BIO_get_data(SSL_get_rbio(ssl))); }

  SSL* ssl() const { return ssl_.get(); }

  // For a client, before the handshake: offers the session that was last had under `key`, and keeps
  // the next one there.
  void ResumeAs(std::string key);
  // For a server, before the handshake. Tickets are sealed with the keys of that time.
  void IssueTickets(Instant now);

  bool GiveUpResuming() { return resumption_.GiveUp(); }

  // What has arrived, for the library to read.
  net::InputBuffer& input() { return input_; }
  void TakeOutput(std::string& encrypted);
  // Whether Read has something to go on: bytes, the end or a failure.
  bool HasInput() const;

  Step Handshake();
  // 0 after close_notify.
  Step Read(std::span<char> buffer);
  // Takes all of `bytes`, or none if Read has stopped inside a message such as a session ticket.
  Step Write(std::string_view bytes);
  // False if more must be fed first, as for Write.
  bool WriteCloseNotify();

  // For a server whose settings have no ALPN list. Set during the handshake.
  const std::string* default_alpn = nullptr;

 private:
  template <typename Call>
  Step Run(Call call);
  static const BIO_METHOD* Method();

  std::shared_ptr<const Settings> settings_;  // The library's callbacks point into it.
  Resumption resumption_;
  net::InputBuffer input_;
  std::string output_;
  Owned<SSL> ssl_;
  std::string host_;
  absl::Status failure_;  // After one, the library must not be called again.
};

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_ENGINE_H_
