#include "weft/net/grpc/internal/framing.h"

#include <google/protobuf/message.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/http/gzip.h"

namespace weft::grpc::internal {
namespace {

constexpr size_t kPrefix = 5;  // A flag for compression, and the length in big-endian order.

void PutPrefix(char* to, bool compressed, size_t size) {
  to[0] = compressed ? 1 : 0;
  for (size_t i = 1; i < kPrefix; ++i) to[i] = static_cast<char>(size >> (8 * (kPrefix - 1 - i)));
}

absl::Status OverTheLimit(size_t limit) {
  return absl::ResourceExhaustedError(
      absl::StrCat("a message is over the limit of ", limit, " bytes"));
}

}  // namespace

void Scratch::Reserve(size_t size, std::string_view keep) {
  static constexpr char kKind = 0;
  std::shared_ptr<IoBuffer> other;
  if (size > kInline) {
    other = std::static_pointer_cast<IoBuffer>(TakeSpare(&kKind, size, 2 * size));
    if (other == nullptr)
      other = std::make_shared<IoBuffer>(size + size / 8);  // So that it fits the next, too.
  }
  if (!keep.empty())
    std::memmove(other != nullptr ? other->data() : inline_, keep.data(), keep.size());
  heap_.swap(other);
  if (other != nullptr) KeepSpare(&kKind, other->size(), other);
}

absl::Status OutgoingMessage::Set(const Message& message, bool compress, net::MemoryClaim* claim) {
  size_t size = message.ByteSizeLong();
  if (size > INT_MAX) return FromDependency(OverTheLimit(INT_MAX));
  if (!message.IsInitialized())
    return InvalidInput(absl::StrCat("a ", message.GetTypeName(), " lacks required fields: ",
                                     message.InitializationErrorString()));
  // HTTP/2 counts smaller replies itself, and lets each connection have some for free. Waiting for
  // room would only hold the message, which is as large as its bytes, for longer.
  constexpr size_t kLeastClaimed = size_t{255} << 10;
  if (claim != nullptr && size >= kLeastClaimed)
    WEFT_RETURN_IF_ERROR(claim->TryGrow(kPrefix + size));
  buffer_.Reserve(kPrefix + size);
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(buffer_.data() + kPrefix));
  if (compress) {
    const std::string compressed = http::Compress({buffer_.data() + kPrefix, size});
    size = compressed.size();
    buffer_.Reserve(kPrefix + size);
    compressed.copy(buffer_.data() + kPrefix, size);
  }
  PutPrefix(buffer_.data(), compress, size);
  size_ = kPrefix + size;
  return absl::OkStatus();
}

absl::Status MessageReader::Claim(size_t size) {
  if (!claims_ || size <= std::max(claim_.size(), Scratch::kInline)) return absl::OkStatus();
  const absl::Status status = claim_.Grow(size - claim_.size());
  return status.ok() ? status : Fail(status);
}

// Pages of a large buffer are touched only as its bytes arrive.
absl::StatusOr<bool> MessageReader::Gather(Source source, size_t size) {
  if (begin_ + size > capacity_) {
    buffer_.Reserve(size, unread());
    capacity_ = std::max(size, Scratch::kInline);
    end_ -= std::exchange(begin_, 0);
  }
  while (end_ - begin_ < size) {
    WEFT_RETURN_IF_ERROR(Claim(end_));
    const absl::StatusOr<size_t> more = source({buffer_.data() + end_, capacity_ - end_});
    if (!more.ok()) return Fail(more.status());
    if (*more == 0) return false;
    end_ += *more;
  }
  WEFT_RETURN_IF_ERROR(Claim(end_));
  return true;
}

absl::StatusOr<std::string> MessageReader::Decompress(std::string_view bytes,
                                                      const http::Headers& fields) {
  const std::string_view coding = fields.Get("grpc-encoding").value_or("identity");
  if (coding == "identity")
    return Fail(absl::InternalError("a message is compressed, but its call has no grpc-encoding"));
  if (coding != "gzip")
    return Fail({claims_ ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
                 absl::StrCat("a message is compressed with ", EscapeForLog(coding),
                              ", and only gzip is known")});
  // Until it is known, the size is taken to be the most that deflate could have packed.
  WEFT_RETURN_IF_ERROR(Claim(std::min(max_size_, 1032 * bytes.size())));
  absl::StatusOr<std::string> plain = http::Decompress(bytes, max_size_);
  if (plain.ok()) {
    claim_.Reset();
    WEFT_RETURN_IF_ERROR(Claim(plain->size()));
  }
  if (plain.ok() || IsCancellation(plain.status())) return plain;
  return Fail(absl::IsResourceExhausted(plain.status())
                  ? OverTheLimit(max_size_)
                  : absl::InternalError(plain.status().message()));
}

// Two bytes can stand for a whole sub-message, so a message may be many times larger in memory.
// That is known only once it has been parsed.
absl::Status MessageReader::Parse(std::string_view bytes, Message& message) {
  // Measuring walks the message, which is not worth it for one that cannot be large.
  constexpr size_t kLeastMeasured = 1024;
  auto parse = [&] {
    return bytes.size() <= INT_MAX &&
           message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
           message.IsInitialized();
  };
  if (!parse()) {
    return Fail(
        absl::InternalError(absl::StrCat("a message is not a valid ", message.GetTypeName())));
  }
  last_size_ = bytes.size();
  if (!claims_ || bytes.size() < kLeastMeasured) return absl::OkStatus();
  auto* const full = google::protobuf::DynamicCastMessage<google::protobuf::Message>(&message);
  if (full == nullptr) return absl::OkStatus();

  last_size_ = std::max(last_size_, full->SpaceUsedLong());
  if (last_size_ <= claim_.size() || claim_.TryGrow(last_size_ - claim_.size()).ok())
    return absl::OkStatus();
  // The call waits for room without the message. Clear would keep the memory of its fields.
  {
    const std::unique_ptr<google::protobuf::Message> empty(full->New());
    full->GetReflection()->Swap(full, empty.get());
  }
  WEFT_RETURN_IF_ERROR(Claim(last_size_));
  parse();
  return absl::OkStatus();
}

absl::StatusOr<bool> MessageReader::Read(Source source, const http::Headers& fields,
                                         Message* message) {
  WEFT_RETURN_IF_ERROR(fault_);
  if (message != nullptr && std::exchange(delivered_, false)) claim_.Reset();
  WEFT_ASSIGN_OR_RETURN(bool whole, Gather(source, kPrefix));
  if (unread().empty()) return false;
  size_t size = 0;
  if (whole) {
    if (message == nullptr) return true;
    for (const unsigned char byte : unread().substr(1, kPrefix - 1)) size = size << 8 | byte;
    if (static_cast<unsigned char>(unread()[0]) > 1)
      return Fail(absl::InternalError("a message has an unknown flag"));
    if (size > std::min<size_t>(max_size_, INT_MAX))
      return Fail(OverTheLimit(std::min<size_t>(max_size_, INT_MAX)));
    WEFT_ASSIGN_OR_RETURN(whole, Gather(source, kPrefix + size));
  }
  truncated_ = !whole;
  if (truncated_) return Fail(absl::InternalError("a message is cut short"));

  was_compressed_ = unread()[0] == 1;
  std::string_view bytes = unread().substr(kPrefix, size);
  std::string plain;
  if (was_compressed_) {
    WEFT_ASSIGN_OR_RETURN(plain, Decompress(bytes, fields));
    bytes = plain;
  }
  WEFT_RETURN_IF_ERROR(Parse(bytes, *message));
  begin_ += kPrefix + size;
  delivered_ = true;
  if (begin_ < end_) return true;
  begin_ = end_ = 0;
  buffer_.Reserve(capacity_ = Scratch::kInline);
  return true;
}

}  // namespace weft::grpc::internal
