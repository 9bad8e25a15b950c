#include "weft/net/tls/stream.h"

#include <algorithm>
#include <cerrno>
#include <new>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/linger.h"
#include "weft/net/tls/internal/engine.h"

namespace weft::tls {
namespace {

constexpr size_t kRecord = size_t{16} << 10;
constexpr size_t kMaxWrite = 4 * kRecord;
constexpr size_t kHelloRetry = 128;  // A shorter answer only asks for another ClientHello.
constexpr absl::Duration kLastWords = absl::Seconds(1);

}  // namespace

Stream::Stream(weft::Stream& inner, std::unique_ptr<internal::Engine> engine)
    : inner_(&inner), engine_(std::move(engine)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

Stream::~Stream() {
  if (engine_ == nullptr || calls().closed() || aborted() || notified_ || accepted_ > 0 ||
      !outgoing_.empty() || SSL_in_init(engine_->ssl()) != 0) {
    return;
  }
  try {
    engine_->WriteCloseNotify();
    engine_->TakeOutput(outgoing_);
    inner_->LeaveGoodbye(std::move(outgoing_));
  } catch (const std::bad_alloc&) {
    return;  // Without close_notify, the peer takes the stream as cut short, which is safe.
  }
}

absl::Status Stream::Handshake(absl::Duration limit) {
  const Timeout timeout(limit);
  // A server has nothing to compute until it has heard from the client.
  if (SSL_is_server(engine_->ssl()) != 0) WEFT_RETURN_IF_ERROR(Receive());
  // Once a server has answered, the rest must not wait behind newcomers, or in a flood none would
  // end.
  for (bool paced = true;;) {
    internal::Engine::Step step;
    auto take_step = [&] { step = engine_->Handshake(); };
    WEFT_RETURN_IF_ERROR(paced ? RunPaced(take_step) : (take_step(), absl::OkStatus()));
    engine_->TakeOutput(outgoing_);
    paced = paced && (outgoing_.size() < kHelloRetry || SSL_is_server(engine_->ssl()) == 0);
    const absl::Status sent = Send();  // After a failure too, for the alert that says why.
    WEFT_RETURN_IF_ERROR(step.status());
    WEFT_RETURN_IF_ERROR(sent);
    if (*step) return **step > 0 ? absl::OkStatus() : ErrnoStatus(ECONNRESET, "TLS handshake");
    WEFT_RETURN_IF_ERROR(Receive());
  }
}

absl::Status Stream::Receive() {
  const uint64_t seen = receipts_;
  if (!receiving_->TryAcquire()) WEFT_RETURN_IF_ERROR(receiving_->Acquire());
  const absl::Cleanup release = [this] { receiving_->Release(); };
  if (receipts_ != seen) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const size_t size, engine_->input().Fill(*inner_));
  if (size == 0)
    return WithErrno(absl::DataLossError("TLS: the connection was truncated, without close_notify"),
                     ECONNRESET);
  ++receipts_;
  return absl::OkStatus();
}

absl::Status Stream::Encrypt(std::string_view bytes) {
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const std::optional<size_t> size, engine_->Write(bytes));
    if (size) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(Receive());
  }
}

absl::Status Stream::Send() {
  engine_->TakeOutput(outgoing_);
  while (sent_ < outgoing_.size()) {
    WEFT_ASSIGN_OR_RETURN(const size_t size,
                          inner_->WriteSome(std::string_view(outgoing_).substr(sent_)));
    sent_ += size;
  }
  ReturnBuffer(outgoing_);
  sent_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<size_t> Stream::DoRead(std::span<char> buffer) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const std::optional<size_t> size, engine_->Read(buffer));
    has_read_ = has_read_ || size.has_value();
    if (size) return *size;
    WEFT_RETURN_IF_ERROR(Receive());
  }
}

absl::Status Stream::DoWaitForInput() { return engine_->HasInput() ? BeginWait() : Receive(); }

absl::StatusOr<size_t> Stream::DoWrite(std::string_view first,
                                       absl::Span<const std::string_view> rest) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  if (notified_) return ErrnoStatus(EPIPE, "TLS write");
  if (accepted_ > first.size()) {
    size_t offered = first.size();
    for (const std::string_view piece : rest) offered += piece.size();
    WEFT_REQUIRE(offered >= accepted_,
                 "after a cancelled write, the next begins with the same bytes");
  }
  for (std::string_view piece = first; accepted_ < kMaxWrite && outgoing_.empty();) {
    const std::string_view part = piece.substr(0, kMaxWrite - accepted_);
    if (!part.empty()) WEFT_RETURN_IF_ERROR(Encrypt(part));
    accepted_ += part.size();
    if (rest.empty()) break;
    piece = rest.front();
    rest.remove_prefix(1);
  }
  WEFT_RETURN_IF_ERROR(Send());
  return std::exchange(accepted_, 0);
}

absl::Status Stream::SendCloseNotify() {
  while (!notified_ && !engine_->WriteCloseNotify()) WEFT_RETURN_IF_ERROR(Receive());
  notified_ = true;
  return Send();
}

absl::Status Stream::DoCloseWrite() {
  WEFT_RETURN_IF_ERROR(SendCloseNotify());
  return inner_->CloseWrite();
}

// They are sent only if they are the whole rest of the stream, so close_notify follows them.
void Stream::DoStrand(std::string&& bytes) {
  // A cancelled write has already encrypted the first of them.
  const std::string_view rest = std::string_view(bytes).substr(std::min(accepted_, bytes.size()));
  const bool encrypted = !notified_ &&
                         (rest.empty() || engine_->Write(rest).value_or(std::nullopt)) &&
                         engine_->WriteCloseNotify();
  engine_->TakeOutput(outgoing_);
  inner_->Strand(outgoing_.substr(sent_));
  if (!encrypted) inner_->Abort();
}

absl::Status Stream::DoClose() {
  absl::Status status;
  if (!aborted()) {
    const Timeout timeout(kLastWords);
    status = SendCloseNotify();
    // A peer that has already left does not need telling.
    if (ErrnoOf(status) == EPIPE || ErrnoOf(status) == ECONNRESET) status = absl::OkStatus();
    // Other servers send tickets unasked. Closing with those unread would drop what was written.
    if (status.ok() && !has_read_ && SSL_is_server(engine_->ssl()) == 0) net::Linger(*inner_);
  }
  status.Update(inner_->Close());
  return status;
}

bool Stream::HasBufferedInput() const {
  return SSL_has_pending(engine_->ssl()) != 0 || !engine_->input().bytes().empty();
}

bool Stream::resumed() const { return SSL_session_reused(engine_->ssl()) != 0; }

std::string_view Stream::version() const { return SSL_get_version(engine_->ssl()); }

std::string_view Stream::alpn() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(engine_->ssl(), &name, &size);
  return {reinterpret_cast<const char*>(name), size};
}

std::string_view Stream::server_name() const {
  const char* const name = SSL_get_servername(engine_->ssl(), TLSEXT_NAMETYPE_host_name);
  return name != nullptr ? name : "";
}

std::string Stream::PeerSubject() const {
  const internal::Owned<X509> peer(SSL_get_peer_certificate(engine_->ssl()));
  return peer != nullptr ? internal::SubjectOf(peer.get()) : "";
}

std::vector<std::string> Stream::PeerNames() const {
  const internal::Owned<X509> peer(SSL_get_peer_certificate(engine_->ssl()));
  if (peer == nullptr) return {};
  return internal::AlternativeNames(peer.get(), {GEN_DNS, GEN_URI});
}

}  // namespace weft::tls
