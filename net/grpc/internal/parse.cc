#include "weft/net/grpc/internal/parse.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message.h>
#include <google/protobuf/wire_format_lite.h>

#include <atomic>
#include <climits>
#include <cstdint>

#include "weft/loop/support/utf8.h"

namespace weft::grpc::internal {
namespace {

namespace protobuf = google::protobuf;
using protobuf::internal::WireFormatLite;

// Protobuf logs each string that is not UTF-8, so a client could flood the log. After a message has
// failed, this many are therefore checked before protobuf sees them.
constexpr int kSuspects = 10'000;
constinit std::atomic<int> suspects = 0;

bool HasBadText(std::string_view bytes, const protobuf::Descriptor& type, int depth) {
  protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                       static_cast<int>(bytes.size()));
  while (const uint32_t tag = input.ReadTag()) {
    const protobuf::FieldDescriptor* const field =
        type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field == nullptr ||
        WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) break;
      continue;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size)) break;
    const std::string_view value = bytes.substr(input.CurrentPosition(), size);
    if (field->requires_utf8_validation() && support::MendUtf8(value) != value) return true;
    if (field->type() == protobuf::FieldDescriptor::TYPE_MESSAGE && depth > 0 &&
        HasBadText(value, *field->message_type(), depth - 1))
      return true;
    if (!input.Skip(size)) break;
  }
  return false;
}

bool IsSuspect(std::string_view bytes, const Message& message) {
  if (suspects.load(std::memory_order_relaxed) <= 0) return false;
  suspects.fetch_sub(1, std::memory_order_relaxed);
  const auto* const full = protobuf::DynamicCastMessage<protobuf::Message>(&message);
  return full != nullptr && HasBadText(bytes, *full->GetDescriptor(),
                                       protobuf::io::CodedInputStream::GetDefaultRecursionLimit());
}

}  // namespace

bool Parse(std::string_view bytes, Message& message) {
  if (bytes.size() > INT_MAX) return false;
  if (!IsSuspect(bytes, message) &&
      message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return message.IsInitialized();
  suspects.store(kSuspects, std::memory_order_relaxed);
  return false;
}

}  // namespace weft::grpc::internal
