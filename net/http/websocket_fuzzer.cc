// Frames must give the same messages however they arrive, and each message must survive being sent.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/net/http/internal/websocket/frames.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft::http {
namespace {

using internal::FrameParser;

std::vector<std::string> Messages(std::string_view bytes, size_t piece, bool masked) {
  constexpr size_t kMaxSize = 300;
  FrameParser parser(masked, kMaxSize);
  std::vector<std::string> seen;
  for (size_t arrived = 0; !parser.violation();) {
    std::string_view input = bytes.substr(0, arrived);
    const std::optional<internal::Frame> frame = parser.Parse(input);
    bytes.remove_prefix(std::exchange(arrived, input.size()) - input.size());
    if (!frame) {
      if (arrived == bytes.size()) break;
      arrived = std::min(arrived + piece, bytes.size());
      continue;
    }
    WEFT_FUZZ_CHECK(frame->payload.size() <= kMaxSize);
    internal::AppendFrame(seen.emplace_back(), frame->opcode, frame->payload, 0x01020304);
    std::string_view again = seen.back();
    const std::optional<internal::Frame> same = FrameParser(true, kMaxSize).Parse(again);
    WEFT_FUZZ_CHECK(same && same->payload == frame->payload && again.empty());
  }
  if (const auto& violation = parser.violation()) seen.push_back(violation->reason);
  return seen;
}

}  // namespace
}  // namespace weft::http

WEFT_FUZZ(input) {
  const std::string_view bytes = input.Rest();
  for (const bool masked : {false, true}) {
    const auto whole = weft::http::Messages(bytes, size_t{1} << 30, masked);
    for (const size_t piece : {1, 13})
      WEFT_FUZZ_CHECK(weft::http::Messages(bytes, piece, masked) == whole);
  }
}
