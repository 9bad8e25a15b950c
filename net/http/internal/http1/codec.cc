#include "weft/net/http/internal/http1/codec.h"

#include <charconv>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/checks.h"

namespace weft::http::internal {
namespace {

// The connection after a 101, beginning with what was read along with the head.
class Upgraded final : public Stream {
 public:
  explicit Upgraded(Wire& wire) : wire_(wire), inner_(wire.stream()) {}

  size_t Undelivered() const override { return inner_.Undelivered(); }
  PeerState StateOfPeer() const override { return inner_.StateOfPeer(); }

 private:
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override {
    if (wire_.input().empty()) return inner_.Read(buffer);
    WEFT_RETURN_IF_ERROR(BeginWait());
    const size_t size = wire_.input().copy(buffer.data(), buffer.size());
    wire_.Consume(size);
    if (wire_.input().empty()) wire_.Shrink();
    return size;
  }
  absl::Status DoWaitForInput() override {
    return wire_.input().empty() ? inner_.WaitForInput() : BeginWait();
  }
  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view>) override {
    return inner_.WriteSome(first);
  }
  absl::Status DoCloseWrite() override { return inner_.CloseWrite(); }
  void DoAbort() override { inner_.Abort(); }
  // They leave when the exchange ends.
  void DoStrand(std::string&& bytes) override { wire_.output() += bytes; }
  absl::Status DoClose() override { return inner_.Close(); }

  Wire& wire_;
  Stream& inner_;
};

}  // namespace

bool Http1::ParseHead() {
  const Message& message = parser_.message;
  if (!message.refusal) wire.Consume(parser_.Parse(wire.input(), {}).consumed);
  return message.refusal || message.head_done;
}

absl::StatusOr<size_t> Http1::ReadBody(std::span<char> buffer,
                                       absl::FunctionRef<absl::StatusOr<bool>()> receive) {
  if (buffer.empty()) return InvalidInput("read: the buffer is empty");
  WEFT_RETURN_IF_ERROR(BeginWait());
  const Message& message = parser_.message;
  while (!message.refusal && !message.done) {
    const auto [consumed, produced] = parser_.Parse(wire.input(), buffer);
    wire.Consume(consumed);
    body_read_ += produced;
    if (body_read_ > limits_.max_body_size) parser_.Refuse(413, TooLarge(limits_.max_body_size));
    if (message.refusal) break;
    if (produced > 0) return produced;
    if (consumed > 0) continue;
    WEFT_ASSIGN_OR_RETURN(const bool more, receive());
    if (!more)
      wire.input().empty() ? parser_.EndOfStream() : parser_.Refuse(400, "the body is incomplete");
  }
  return 0;
}

void Http1::AppendFraming(std::optional<uint64_t> length, bool chunked) {
  chunked_ = chunked;
  if (!length) return void(wire.output() += chunked ? "Transfer-Encoding: chunked\r\n" : "");
  char digits[20];
  const char* const end = std::to_chars(std::begin(digits), std::end(digits), *length).ptr;
  Append(wire.output(), "Content-Length: ", std::string_view(digits, end), "\r\n");
}

void Http1::AppendBody(std::string_view bytes) {
  if (!chunked_) return void(wire.output().append(bytes));
  if (!bytes.empty())
    absl::StrAppend(&wire.output(), absl::Hex(bytes.size()), "\r\n", bytes, "\r\n");
}

void Http1::AppendEnd(const Headers& trailers) {
  if (chunked_) Append(wire.output(), "0\r\n", trailers.text(), "\r\n");
}

absl::Status Http1::WriteBody(std::string_view bytes) {
  if (bytes.size() <= kMaxCopied) return AppendBody(bytes), wire.Flush();
  if (chunked_) absl::StrAppend(&wire.output(), absl::Hex(bytes.size()), "\r\n");
  return wire.Flush(bytes, chunked_ ? "\r\n" : "");
}

absl::StatusOr<Stream*> Http1::TakeOver() {
  WEFT_RETURN_IF_ERROR(wire.Flush());
  WEFT_RETURN_IF_ERROR(wire.AwaitReaders());
  wire.Shrink();
  if (upgraded_ == nullptr) upgraded_ = std::make_unique<Upgraded>(wire);
  return upgraded_.get();
}

}  // namespace weft::http::internal
