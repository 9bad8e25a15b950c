// A Stream that only reads, such as a body.

#ifndef WEFT_NET_HTTP_INTERNAL_READER_STREAM_H_
#define WEFT_NET_HTTP_INTERNAL_READER_STREAM_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"

namespace weft::http::internal {

class ReaderStream : public Stream {
 private:
  absl::StatusOr<size_t> DoWrite(std::string_view, absl::Span<const std::string_view>) final {
    return DoCloseWrite();
  }
  absl::Status DoCloseWrite() final {
    return ErrnoStatus(EBADF, "write", "a body that is being read");
  }
  void DoAbort() final {}
  absl::Status DoClose() final { return absl::OkStatus(); }
};

// The same, for anything with a Read.
template <typename Source>
class StreamOf final : public ReaderStream {
 public:
  explicit StreamOf(Source& source) : source_(source) {}

 private:
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override { return source_.Read(buffer); }

  Source& source_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_READER_STREAM_H_
