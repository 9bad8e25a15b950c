// An HTTP connection's bytes: what has been read and not parsed, and what waits to be written.

#ifndef WEFT_NET_HTTP_INTERNAL_WIRE_H_
#define WEFT_NET_HTTP_INTERNAL_WIRE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/stream.h"
#include "weft/coro/waiter.h"
#include "weft/net/http/limits.h"

namespace weft::http::internal {

class Wire {
 public:
  Wire(Stream& stream, const Limits& limits) : stream_(stream), limits_(limits) {}

  Stream& stream() const { return stream_; }
  const Limits& limits() const { return limits_; }
  // Whether a write has failed, or a read for another reason than cancellation.
  bool broken() const { return broken_; }

  std::string_view input() const { return {input_.data() + begin_, end_ - begin_}; }
  void Consume(size_t size) { begin_ += size; }
  // Adds to input(). Returns 0 at the end of the stream. The caller bounds input() and the time.
  // If `idle`, a drain counts as the end of the stream.
  absl::StatusOr<size_t> Fill(bool idle = false);

  std::string& output() { return output_; }
  // Writes output(), then `body`, then `suffix`, under the write timeout.
  absl::Status Flush(std::string_view body = {}, std::string_view suffix = {});

  // Calls `body`. If that waits, output() is written meanwhile, instead of waiting with it.
  void FlushIfItWaits(absl::FunctionRef<void()> body);

  // Gives back what one large message made the buffers grow to.
  void Shrink();

 private:
  absl::Status Write(absl::Span<const std::string_view> pieces);

  Stream& stream_;
  const Limits& limits_;
  std::vector<char> input_;
  size_t begin_ = 0;
  size_t end_ = 0;
  std::string output_;
  bool broken_ = false;
  bool writing_ = false;
  Waiter* next_writer_ = nullptr;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_WIRE_H_
