#include "weft/net/tls/internal/sessions.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <utility>

#include "absl/time/time.h"
#include "openssl/evp.h"
#include "openssl/rand.h"
#include "weft/coro/status.h"

namespace weft::tls::internal {
namespace {

constexpr absl::Duration kKeyPeriod = absl::Hours(1);
constexpr int64_t kLongestLineSeconds = int64_t{24} * 60 * 60;
constexpr size_t kMaxServers = 256;

// OpenSSL spoils a connection's session when that ends without close_notify, or is resumed. In
// BoringSSL sessions never change.
Owned<SSL_SESSION> CopyOf(SSL_SESSION* session) {
#ifdef OPENSSL_IS_BORINGSSL
  SSL_SESSION_up_ref(session);
  return Owned<SSL_SESSION>(session);
#else
  return Owned<SSL_SESSION>(SSL_SESSION_dup(session));
#endif
}

// A session may be resumed only in the context that made it. Deriving the context from the
// ClientHello's server_name extension keeps one name's session from being used for another, as
// RFC 6066 requires. The libraries leave that check to the application.
bool TieSessionToName(SSL* ssl, const unsigned char* extension, size_t size) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned digest_size = 0;
  return EVP_Digest(extension, size, digest, &digest_size, EVP_sha256(), nullptr) == 1 &&
         SSL_set_session_id_context(ssl, digest, digest_size) == 1;
}

}  // namespace

void TicketKeys::Rotate(Instant now) {
  if (current_ && now < period_start_ + kKeyPeriod) return;
  const bool adjacent = current_ && now < period_start_ + 2 * kKeyPeriod;
  previous_ = adjacent ? current_ : std::nullopt;
  period_start_ = adjacent ? period_start_ + kKeyPeriod : now;
  if (RAND_bytes(reinterpret_cast<unsigned char*>(&current_.emplace()), sizeof(Key)) != 1)
    current_.reset();
}

std::optional<TicketKeys::Key> TicketKeys::ForSealing(Instant now) {
  const std::lock_guard lock(mutex_);
  Rotate(now);
  return current_;
}

std::optional<TicketKeys::Key> TicketKeys::ForOpening(const unsigned char* name, Instant now) {
  const std::lock_guard lock(mutex_);
  Rotate(now);
  for (const std::optional<Key>& key : {current_, previous_}) {
    if (key && std::equal(key->name.begin(), key->name.end(), name)) return key;
  }
  return std::nullopt;
}

SessionCache::Entry SessionCache::Find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.good_until <= std::time(nullptr)) return {};
  if (found->second.session == nullptr) return {};
  return {CopyOf(found->second.session.get()), found->second.good_until};
}

void SessionCache::Put(const std::string& key, Entry entry) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kMaxServers && !entries_.contains(key)) {
    entries_.erase(std::ranges::min_element(
        entries_, {}, [](const auto& each) { return each.second.good_until; }));
  }
  Entry& kept = entries_[key];
  if (kept.session != nullptr || kept.good_until <= std::time(nullptr)) kept = std::move(entry);
}

int64_t Resumption::GoodUntil(SSL* ssl) const {
  if (SSL_session_reused(ssl) != 0) return offered_until_;
#ifdef OPENSSL_IS_BORINGSSL
  const auto* const chain = SSL_get_peer_full_cert_chain(ssl);
#else
  const auto* const chain = SSL_get0_verified_chain(ssl);
#endif
  int64_t left = kLongestLineSeconds;
  for (int i = 0; chain != nullptr && i < static_cast<int>(sk_X509_num(chain)); ++i) {
    int days = 0;
    int seconds = 0;
    ASN1_TIME_diff(&days, &seconds, nullptr, X509_get0_notAfter(sk_X509_value(chain, i)));
    left = std::min(left, days * kLongestLineSeconds + seconds);
  }
  return std::time(nullptr) + left;
}

void Resumption::PrepareClient(SSL_CTX* context) {
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context, [](SSL* ssl, SSL_SESSION* session) {
    if (SSL_get_app_data(ssl) == nullptr) return 0;
    CatchExceptions([&] {
      const Resumption& self = Of(ssl);
      if (Owned<SSL_SESSION> copy = CopyOf(session))
        self.cache_->Put(self.key_, {std::move(copy), self.GoodUntil(ssl)});
      return absl::OkStatus();
    }).IgnoreError();
    return 0;
  });
}

void Resumption::BeginClient(SSL* ssl, SessionCache& cache, std::string key) {
  cache_ = &cache;
  key_ = std::move(key);
  SSL_set_app_data(ssl, this);
  SSL_clear_options(ssl, SSL_OP_NO_TICKET);
  const SessionCache::Entry entry = cache.Find(key_);
  offered_until_ = entry.good_until;
  offered_ = entry.session != nullptr && SSL_set_session(ssl, entry.session.get()) == 1;
}

bool Resumption::GiveUp() {
  if (offered_) cache_->Put(key_, {.good_until = std::time(nullptr) + kLongestLineSeconds});
  return offered_;
}

#ifdef OPENSSL_IS_BORINGSSL

// It rotates its own keys, and holds tickets back by itself. But nothing can be put in a ticket, so
// a server that checks clients' certificates issues none.
void Resumption::PrepareServer(SSL_CTX* context) {
  SSL_CTX_set_num_tickets(context, 1);
  SSL_CTX_set_select_certificate_cb(context, [](const SSL_CLIENT_HELLO* hello) {
    const unsigned char* name = nullptr;
    size_t size = 0;
    SSL_early_callback_ctx_extension_get(hello, TLSEXT_TYPE_server_name, &name, &size);
    return TieSessionToName(hello->ssl, name, size) ? ssl_select_cert_success
                                                    : ssl_select_cert_error;
  });
}

void Resumption::BeginServer(SSL* ssl, TicketKeys&, Instant) {
  if (SSL_get_verify_mode(ssl) == SSL_VERIFY_NONE) SSL_clear_options(ssl, SSL_OP_NO_TICKET);
}

void Resumption::BeforeWrite(SSL*) {}

#else

void Resumption::PrepareServer(SSL_CTX* context) {
  auto on_hello = [](SSL* ssl, int* alert, void*) {
    const unsigned char* name = nullptr;
    size_t size = 0;
    SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &name, &size);
    if (TieSessionToName(ssl, name, size)) return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
  };
  SSL_CTX_set_client_hello_cb(context, on_hello, nullptr);
  SSL_CTX_set_timeout(context, absl::ToInt64Seconds(2 * kKeyPeriod));
  auto choose_key = [](SSL* ssl, unsigned char* name, unsigned char* iv, EVP_CIPHER_CTX* cipher,
                       EVP_MAC_CTX* mac, int seals) {
    if (SSL_get_app_data(ssl) == nullptr) return 0;
    const Resumption& self = Of(ssl);
    std::optional<TicketKeys::Key> key =
        seals != 0 ? self.keys_->ForSealing(self.now_) : self.keys_->ForOpening(name, self.now_);
    if (!key) return 0;
    if (seals != 0) std::ranges::copy(key->name, name);
    char digest[] = "SHA256";
    const OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string("digest", digest, 0),
                                     OSSL_PARAM_construct_end()};
    const bool ready =
        (seals == 0 || RAND_bytes(iv, EVP_MAX_IV_LENGTH) == 1) &&
        EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), nullptr, key->cipher.data(), iv, seals) == 1 &&
        EVP_MAC_init(mac, key->mac.data(), key->mac.size(), parameters) == 1;
    return ready ? 1 : -1;
  };
  auto stamp = [](SSL* ssl, void*) {
    if (SSL_get_app_data(ssl) == nullptr) return 1;
    const int64_t until = Of(ssl).GoodUntil(ssl);
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &until, sizeof until);
  };
  auto check_stamp = [](SSL* ssl, SSL_SESSION* session, const unsigned char*, size_t,
                        SSL_TICKET_STATUS status, void*) -> SSL_TICKET_RETURN {
    void* data = nullptr;
    size_t size = 0;
    if (status == SSL_TICKET_SUCCESS) SSL_SESSION_get0_ticket_appdata(session, &data, &size);
    if (size != sizeof offered_until_) return SSL_TICKET_RETURN_IGNORE_RENEW;
    std::memcpy(&Of(ssl).offered_until_, data, size);
    return std::time(nullptr) < Of(ssl).offered_until_ ? SSL_TICKET_RETURN_USE
                                                       : SSL_TICKET_RETURN_IGNORE_RENEW;
  };
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context, choose_key);
  SSL_CTX_set_session_ticket_cb(context, stamp, check_stamp, nullptr);
}

void Resumption::BeginServer(SSL* ssl, TicketKeys& keys, Instant now) {
  keys_ = &keys;
  now_ = now;
  owes_ticket_ = true;
  SSL_set_app_data(ssl, this);
  SSL_clear_options(ssl, SSL_OP_NO_TICKET);
}

void Resumption::BeforeWrite(SSL* ssl) {
  if (std::exchange(owes_ticket_, false)) SSL_new_session_ticket(ssl);
}

#endif

}  // namespace weft::tls::internal
