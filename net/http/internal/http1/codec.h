// The half of HTTP/1.1 that server and client share: bodies, each way, and handing the stream over.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_CODEC_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_CODEC_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/stream.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http1/parser.h"
#include "weft/net/http/internal/http1/wire.h"
#include "weft/net/http/limits.h"

namespace weft::http::internal {

class Http1 {
 public:
  Http1(Stream& stream, Parser& parser, const Limits& limits)
      : wire(stream, limits.write_timeout), parser_(parser), limits_(limits) {}

  // Comes before each exchange.
  void Reset() { body_read_ = 0; }

  // Parses what has arrived of a head. Returns whether it is now done or refused.
  bool ParseHead();
  // As Exchange::Read, but it gives 0 if the message is refused. `receive` calls Wire::Fill.
  absl::StatusOr<size_t> ReadBody(std::span<char> buffer,
                                  absl::FunctionRef<absl::StatusOr<bool>()> receive);
  uint64_t body_read() const { return body_read_; }

  // Adds the field that frames the body to the head in the wire's output.
  void AppendFraming(std::optional<uint64_t> length, bool chunked);
  // Adds to the wire's output.
  void AppendBody(std::string_view bytes);
  void AppendEnd(const Headers& trailers);
  // Sends the output and `bytes`. Cancelling loses nothing if they are small enough to be copied.
  absl::Status WriteBody(std::string_view bytes);
  // Up to this, copying a body behind its header is cheaper than a vectored write.
  static constexpr size_t kMaxCopied = size_t{8} << 10;

  absl::StatusOr<Stream*> TakeOver();

  Wire wire;

 private:
  Parser& parser_;
  const Limits& limits_;
  uint64_t body_read_ = 0;
  bool chunked_ = false;
  std::unique_ptr<Stream> upgraded_;
};

// With one check for room, and no calls for the pieces whose sizes are constant.
template <typename... Pieces>
void Append(std::string& out, const Pieces&... pieces) {
  const size_t before = out.size();
  out.resize(before + (std::string_view(pieces).size() + ...));
  char* end = out.data() + before;
  ((end = std::ranges::copy(std::string_view(pieces), end).out), ...);
}

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_CODEC_H_
