#include "weft/net/http/internal/websocket/frames.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/beast/core/detail/sha1.hpp>
#include <boost/beast/websocket/detail/utf8_checker.hpp>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace weft::http::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint16_t kProtocolError = 1002;
constexpr uint16_t kNoCode = 1005;
constexpr uint16_t kBadText = 1007;
constexpr uint16_t kTooLarge = 1009;

// Returns the mask for the bytes that follow.
uint32_t AppendMasked(std::string& out, std::string_view bytes, uint32_t mask) {
  out.append(bytes);
  char* at = out.data() + out.size() - bytes.size();
  if (mask == 0) return mask;
  char* const end = at + bytes.size();
  for (uint64_t word = 0; end - at >= 8; at += 8) {
    std::memcpy(&word, at, 8);
    word ^= uint64_t{mask} << 32 | mask;
    std::memcpy(at, &word, 8);
  }
  for (; at != end; ++at, mask = std::rotr(mask, 8)) *at = static_cast<char>(*at ^ mask);
  return mask;
}

uint64_t BigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

void AppendBigEndian(std::string& out, uint64_t number, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(number >> 8 * bytes);
}

bool IsControl(Opcode opcode) { return opcode >= Opcode::kClose; }

}  // namespace

bool FrameParser::Refuse(uint16_t code, std::string reason) {
  return violation_ = {code, std::move(reason)}, false;
}

bool FrameParser::ParseHeader(std::string_view& input) {
  if (input.size() < 2) return false;
  const auto first = static_cast<uint8_t>(input[0]), second = static_cast<uint8_t>(input[1]);
  if (((second & 0x80) != 0) != masked_)
    return Refuse(kProtocolError, "a client masks its frames, and a server does not");
  const size_t short_length = second & 0x7f;
  const size_t length_size = short_length == 126 ? 2 : short_length == 127 ? 8 : 0;
  const size_t header_size = 2 + length_size + (masked_ ? 4 : 0);
  if (input.size() < header_size) return false;
  left_ = length_size > 0 ? BigEndian(input.substr(2, length_size)) : short_length;
  if (masked_) std::memcpy(&mask_, &input[2 + length_size], 4);
  input.remove_prefix(header_size);

  final_ = (first & 0x80) != 0;
  opcode_ = static_cast<Opcode>(first & 0x0f);
  if ((first & 0x70) != 0 || (first & 0x07) > 2)
    return Refuse(kProtocolError, "a frame has a reserved bit or opcode");
  if (IsControl(opcode_))
    return (final_ && left_ <= kMaxControlPayload) ||
           Refuse(kProtocolError, "a control frame is split, or too long");
  if ((opcode_ == Opcode::kContinuation) != message_opcode_.has_value())
    return Refuse(kProtocolError, "a fragment is out of place");
  if (!message_opcode_) message_opcode_ = opcode_;
  return left_ <= max_size_ - message_.size() ||
         Refuse(kTooLarge, absl::StrCat("a message is over ", max_size_, " bytes"));
}

std::optional<Frame> FrameParser::Parse(std::string_view& input) {
  while (!violation_ && (in_payload_ || ParseHeader(input))) {
    const std::string_view part = input.substr(0, left_);
    input.remove_prefix(part.size());
    left_ -= part.size();
    // Doubling would copy a long message twice over. Its stated length is trusted only so far.
    if (const size_t size = message_.size() + part.size();
        left_ > size && size > message_.capacity())
      message_.reserve(std::min<uint64_t>(size + left_, 16 * size));
    mask_ = AppendMasked(IsControl(opcode_) ? control_ : message_, part, mask_);
    in_payload_ = left_ > 0;
    if (in_payload_) break;
    if (IsControl(opcode_)) return Checked({opcode_, std::exchange(control_, {})});
    if (final_)
      return Checked({std::exchange(message_opcode_, std::nullopt).value_or(opcode_),
                      std::exchange(message_, {})});
  }
  return std::nullopt;
}

std::optional<Frame> FrameParser::Checked(Frame frame) {
  std::string_view text = frame.opcode == Opcode::kText ? std::string_view(frame.payload) : "";
  if (frame.opcode == Opcode::kClose && !frame.payload.empty()) {
    if (!IsCloseCode(CloseCodeOf(frame.payload)))
      return Refuse(kProtocolError, "a close has no valid code"), std::nullopt;
    text = std::string_view(frame.payload).substr(2);
  }
  if (!IsUtf8(text)) return Refuse(kBadText, "text is not UTF-8"), std::nullopt;
  return frame;
}

void AppendFrame(std::string& out, Opcode opcode, std::string_view payload,
                 std::optional<uint32_t> mask) {
  const size_t size = payload.size();
  const int length_size = size < 126 ? 0 : size <= 0xffff ? 2 : 8;
  out += static_cast<char>(0x80 | static_cast<uint8_t>(opcode));
  out += static_cast<char>((mask ? 0x80 : 0) | (length_size == 0   ? size
                                                : length_size == 2 ? 126
                                                                   : 127));
  AppendBigEndian(out, size, length_size);
  if (mask) out.append(reinterpret_cast<const char*>(&*mask), 4);
  AppendMasked(out, payload, mask.value_or(0));
}

bool IsUtf8(std::string_view text) {
  return text.empty() || boost::beast::websocket::detail::check_utf8(text.data(), text.size());
}

bool IsCloseCode(uint16_t code) {
  return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
         (code >= 3000 && code <= 4999);
}

std::string ClosePayload(uint16_t code, std::string_view reason) {
  std::string payload;
  if (code == kNoCode) return payload;
  reason = reason.substr(0, kMaxControlPayload - 2);
  while (!IsUtf8(reason)) reason.remove_suffix(1);
  AppendBigEndian(payload, code, 2);
  return payload.append(reason);
}

uint16_t CloseCodeOf(std::string_view payload) {
  return payload.size() < 2 ? kNoCode : BigEndian(payload.substr(0, 2));
}

std::string AcceptValueFor(std::string_view key) {
  namespace sha = boost::beast::detail;
  const std::string text = absl::StrCat(key, "258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
  sha::sha1_context context;
  std::array<char, sha::sha1_context::digest_size> digest;
  sha::init(context);
  sha::update(context, text.data(), text.size());
  sha::finish(context, digest.data());
  return absl::Base64Escape({digest.data(), digest.size()});
}

}  // namespace weft::http::internal
