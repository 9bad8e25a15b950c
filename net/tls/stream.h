// A TLS connection over another stream. "weft/net/tls/context.h" makes them.
//
// Read gives 0 only after the peer's close_notify. If the connection just ends, which an attacker
// can arrange, it gives DataLoss. CloseWrite and Close send close_notify. The destructor cannot,
// but net::Serve does so for a handler that returns OK. Close spends at most a second on it, and
// closes the inner stream. It does not wait for the peer's, but a client that never read uses that
// second to drop input until its bytes have arrived. A TLS 1.2 peer that asks to renegotiate makes
// Read fail, with EPROTO.
//
// Threads: as weft::Stream. One fiber may read while another writes.
// Lifetime: the inner stream outlives it, and is not used directly meanwhile.

#ifndef WEFT_NET_TLS_STREAM_H_
#define WEFT_NET_TLS_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/stream.h"

namespace weft::tls {
namespace internal {
class Engine;
struct Settings;
}  // namespace internal

class Stream final : public weft::Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream() override;

  // "TLSv1.3" or "TLSv1.2".
  std::string_view version() const;
  // Whether the handshake resumed an earlier session. The peer's certificate is then that one's.
  bool resumed() const;
  // The protocol that was agreed on, and the name that the client asked for. Empty if none.
  std::string_view alpn() const;
  std::string_view server_name() const;
  // From the peer's certificate, empty if it showed none: its subject as in "CN=billing,O=Example",
  // and its DNS and URI alternative names.
  std::string PeerSubject() const;
  std::vector<std::string> PeerNames() const;

  // Whether it has taken bytes from the inner stream that Read has not yet dealt with.
  bool HasBufferedInput() const;
  size_t Undelivered() const override { return outgoing_.size() - sent_ + inner_->Undelivered(); }
  PeerState StateOfPeer() const override { return inner_->StateOfPeer(); }

 private:
  friend class ClientContext;
  friend class ServerContext;

  Stream(weft::Stream& inner, std::unique_ptr<internal::Engine> engine);

  absl::Status Handshake(absl::Duration limit);
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override;
  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view> rest) override;
  absl::Status DoWaitForInput() override;
  absl::Status DoCloseWrite() override;
  void DoAbort() override { inner_->Abort(); }
  void DoStrand(std::string&& bytes) override;
  absl::Status DoClose() override;

  absl::Status Receive();
  absl::Status Encrypt(std::string_view bytes);
  absl::Status Send();
  absl::Status SendCloseNotify();

  weft::Stream* inner_;
  std::unique_ptr<internal::Engine> engine_;
  // The writer, too, may have to receive, and then one receipt serves both.
  std::unique_ptr<Semaphore> receiving_ = std::make_unique<Semaphore>(1);
  uint64_t receipts_ = 0;
  std::string outgoing_;  // Encrypted. Only the writer touches it.
  size_t sent_ = 0;
  size_t accepted_ = 0;    // Plain bytes of a cancelled write, which are already in `outgoing_`.
  bool notified_ = false;  // close_notify is in `outgoing_`, or has been sent.
  bool has_read_ = false;
};

}  // namespace weft::tls

#endif  // WEFT_NET_TLS_STREAM_H_
