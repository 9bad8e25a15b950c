// Session resumption: a server's ticket keys, a client's sessions, and one connection's use of
// them.
//
// Both belong to one Settings, so a reload, or another context, shares nothing with them. A resumed
// handshake checks no certificate. So a line of sessions ends a day after its full handshake, or
// when a certificate in the peer's chain expires.

#ifndef WEFT_NET_TLS_INTERNAL_SESSIONS_H_
#define WEFT_NET_TLS_INTERNAL_SESSIONS_H_

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "weft/loop/instant.h"
#include "weft/net/tls/internal/openssl.h"

namespace weft::tls::internal {

// A new key seals tickets each hour, and the one before still opens them.
//
// Threads: any.
class TicketKeys {
 public:
  struct Key {
    std::array<unsigned char, 16> name;
    std::array<unsigned char, 32> cipher;
    std::array<unsigned char, 32> mac;
  };

  // Empty if there is no randomness.
  std::optional<Key> ForSealing(Instant now);
  std::optional<Key> ForOpening(const unsigned char* name, Instant now);

 private:
  void Rotate(Instant now);

  std::mutex mutex_;
  Instant period_start_ = Instant::Past();
  std::optional<Key> current_;
  std::optional<Key> previous_;
};

// The latest session with each of up to 256 servers.
//
// Threads: any.
class SessionCache {
 public:
  struct Entry {
    Owned<SSL_SESSION> session;  // Null for a server that cannot resume.
    int64_t good_until = 0;      // In Unix seconds.
  };

  Entry Find(const std::string& key);
  void Put(const std::string& key, Entry entry);

 private:
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

// Lifetime: it stays in place, and outlives the SSL that it is begun on.
class Resumption {
 public:
  // These set the callbacks that the two below rely on.
  static void PrepareClient(SSL_CTX* context);
  static void PrepareServer(SSL_CTX* context);

  void BeginClient(SSL* ssl, SessionCache& cache, std::string key);
  void BeginServer(SSL* ssl, TicketKeys& keys, Instant now);

  // A TLS 1.3 ticket leaves with the server's first bytes. Sent unasked, it would make a client
  // that closes without reading reset the connection, and lose what it had written.
  void BeforeWrite(SSL* ssl);

  // After a client's handshake has failed. If it had offered a session, that server is offered none
  // for a day, and this returns true. Some servers issue tickets and then fail on them.
  bool GiveUp();

 private:
  static Resumption& Of(SSL* ssl) { return *static_cast<Resumption*>(SSL_get_app_data(ssl)); }
  int64_t GoodUntil(SSL* ssl) const;

  SessionCache* cache_ = nullptr;
  std::string key_;
  [[maybe_unused]] TicketKeys* keys_ = nullptr;
  Instant now_;
  [[maybe_unused]] bool owes_ticket_ = false;
  bool offered_ = false;
  int64_t offered_until_ = 0;  // Of the session that was offered.
};

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_SESSIONS_H_
