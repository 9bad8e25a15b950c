// TLS settings, and the handshakes that turn a Stream into a tls::Stream.
//
//   WEFT_ASSIGN_OR_RETURN(auto context, weft::tls::ClientContext::Create());
//   WEFT_ASSIGN_OR_RETURN(auto tcp, weft::net::TcpStream::Connect("example.com:443"));
//   WEFT_ASSIGN_OR_RETURN(auto tls, context.Connect(tcp, "example.com"));
//
// A failed or cancelled handshake leaves the inner stream good only for closing. A loop takes only
// a few steps of handshakes in each turn, so a crowd of newcomers does not hold up its other
// fibers.
//
// Sessions are resumed with tickets, except in a simulation. A server's keys for them change each
// hour and never leave its context. A ticket is good for an hour or two, and never beyond a Reload,
// the expiry of the peer's certificates, or a day after those were checked. There is no early data.
// BoringSSL has its own times, and with it a server that checks clients' certificates resumes
// nothing.
//
// Threads: a context may be used by any number of fibers, on any loops. Copies share their state.
// Create and Reload also work on a plain thread.
// Lifetime: streams may outlive their context.

#ifndef WEFT_NET_TLS_CONTEXT_H_
#define WEFT_NET_TLS_CONTEXT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "weft/coro/stream.h"
#include "weft/net/tls/stream.h"

namespace weft::tls {

// A stricter minimum in the system's OpenSSL configuration also applies, as do its ciphers.
enum class Version : uint8_t { kTls12, kTls13 };

// Certificates and keys, here and in roots, are the contents of files: PEM, DER, or PKCS#12 with an
// empty password. Keys are not encrypted, and several may share a file. Revocation is not checked.
// Using a certificate that has expired logs a warning.
struct Identity {
  // Reads and checks the files, and names the one that is at fault. Needs a fiber. The two may be
  // one file.
  static absl::StatusOr<Identity> Load(std::string_view certificate_path,
                                       std::string_view key_path);

  std::string certificate_chain;  // In any order.
  std::string private_key;
};

struct ClientOptions {
  // Certificates to trust. Empty means the system's, or those that SSL_CERT_FILE and
  // SSL_CERT_DIR name.
  std::string roots;
  // For servers that ask for a client certificate.
  std::optional<Identity> identity;
  // Protocols to offer, best first.
  std::vector<std::string> alpn;
  absl::Duration handshake_timeout = absl::Seconds(10);
  // Accepts any certificate, and so any impostor.
  bool insecure_skip_verification = false;
  Version min_version = Version::kTls12;
  bool resume_sessions = true;
};

class ClientContext {
 public:
  static absl::StatusOr<ClientContext> Create(const ClientOptions& options = {});

  // The server's certificate must be valid for `host`, a name or a numeric address, or the error is
  // Unauthenticated. A name is also sent to the server (SNI).
  // If the options have no `alpn`, it offers `default_alpn`.
  absl::StatusOr<Stream> Connect(weft::Stream& inner, std::string_view host,
                                 absl::Span<const std::string_view> default_alpn = {}) const;

 private:
  ClientContext() = default;

  std::shared_ptr<const internal::Settings> settings_;
};

// Whether Connect failed when it offered a session. The context offers that server no more, so a
// new connection is worth trying.
bool FailedToResume(const absl::Status& status);

struct ServerOptions {
  // At least one. A client gets the first that is valid for the name it asks for, or else the
  // first. If that name has keys of several types, such as ECDSA and RSA, it gets one that it can
  // use.
  std::vector<Identity> identities;
  // Protocols, best first. A client that offers only others is refused.
  std::vector<std::string> alpn;
  // If not empty, clients must show a certificate that one of these vouches for.
  std::string client_roots;
  // Lets in clients that show none. A wrong one is still refused.
  bool client_certificate_is_optional = false;
  absl::Duration handshake_timeout = absl::Seconds(10);
  Version min_version = Version::kTls12;
  bool resume_sessions = true;
};

class ServerContext {
 public:
  static absl::StatusOr<ServerContext> Create(const ServerOptions& options);

  // Applies to later handshakes, makes each client's next a full one, and leaves open connections
  // alone. On failure nothing changes.
  absl::Status Reload(const ServerOptions& options);

  // If the options have no `alpn`, it chooses from `default_alpn`, and a client that offers only
  // others is let in with none.
  absl::StatusOr<Stream> Accept(weft::Stream& inner,
                                absl::Span<const std::string_view> default_alpn = {}) const;

 private:
  struct Current;

  ServerContext() = default;

  std::shared_ptr<Current> current_;
};

}  // namespace weft::tls

#endif  // WEFT_NET_TLS_CONTEXT_H_
