// gRPC's length-prefixed messages, each way.
//
// Threads: one fiber at a time.

#ifndef WEFT_NET_GRPC_INTERNAL_FRAMING_H_
#define WEFT_NET_GRPC_INTERNAL_FRAMING_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/status.h"
#include "weft/loop/io_buffer.h"
#include "weft/net/grpc/streams.h"
#include "weft/net/http/headers.h"
#include "weft/net/memory_claim.h"

namespace weft::grpc::internal {

// Bytes that are not cleared first, and that need no allocation while they are few.
class Scratch {
 public:
  static constexpr size_t kInline = 1024;

  Scratch() {}  // NOLINT(modernize-use-equals-default): that would clear `inline_`.
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (heap_) Reserve(0);
  }

  char* data() { return heap_ ? heap_->data() : inline_; }
  // Makes room for `size` bytes, which begin with `keep`.
  void Reserve(size_t size, std::string_view keep = {});

 private:
  std::shared_ptr<IoBuffer> heap_;
  char inline_[kInline];
};

class OutgoingMessage {
 public:
  // A server passes an empty `claim`, which grows to cover a large message if the budget has room
  // now.
  absl::Status Set(const Message& message, bool compress, net::MemoryClaim* claim = nullptr);
  // Empty before Set.
  std::string_view bytes() { return {buffer_.data(), size_}; }

 private:
  size_t size_ = 0;
  Scratch buffer_;
};

class MessageReader {
 public:
  using Source = absl::FunctionRef<absl::StatusOr<size_t>(std::span<char>)>;

  // A server `claims` large messages from its memory budget, each until the next is asked for.
  MessageReader(size_t max_size, bool claims) : max_size_(max_size), claims_(claims) {}

  // False at the end. With no `message`, it only tells whether there is one. `fields` are the head
  // of the body that `source` reads. Cancelling loses nothing.
  absl::StatusOr<bool> Read(Source source, const http::Headers& fields, Message* message);

  bool was_compressed() const { return was_compressed_; }
  // Of the last message, decompressed or, if that is more, in a server's memory.
  size_t last_size() const { return last_size_; }
  bool has_input() const { return begin_ < end_; }
  // What was wrong with a message, or with the body. Every later Read gives it too.
  const absl::Status& fault() const { return fault_; }
  // Whether that is only that the body ended within one.
  bool truncated() const { return truncated_; }

 private:
  std::string_view unread() { return {buffer_.data() + begin_, end_ - begin_}; }
  // Returns false if the body ends before there are that many unread bytes.
  absl::StatusOr<bool> Gather(Source source, size_t size);
  absl::StatusOr<std::string> Decompress(std::string_view bytes, const http::Headers& fields);
  absl::Status Parse(std::string_view bytes, Message& message);
  absl::Status Claim(size_t size);
  absl::Status Fail(const absl::Status& why) { return IsCancellation(why) ? why : fault_ = why; }

  const size_t max_size_;
  const bool claims_;
  bool was_compressed_ = false;
  bool truncated_ = false;
  bool delivered_ = false;  // The claim is for a message that the caller has.
  absl::Status fault_;
  net::MemoryClaim claim_;
  size_t last_size_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t capacity_ = Scratch::kInline;
  Scratch buffer_;
};

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_FRAMING_H_
