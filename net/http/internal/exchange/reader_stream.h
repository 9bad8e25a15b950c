// A Stream that only reads, such as a body.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_READER_STREAM_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_READER_STREAM_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/net/memory_claim.h"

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
class StreamOf : public ReaderStream {
 public:
  explicit StreamOf(Source& source) : source_(source) {}

 private:
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override { return source_.Read(buffer); }

  Source& source_;
};

// The same, for what a client sends: too much of it is that client's fault.
template <typename Source>
class RequestStreamOf final : public StreamOf<Source> {
 public:
  using StreamOf<Source>::StreamOf;

 private:
  absl::Status TooLong(size_t max_size) const override { return Error(413, TooLarge(max_size)); }
  absl::Status DoClaimMemory(size_t size) override { return claim_.Grow(size); }

  net::MemoryClaim claim_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_READER_STREAM_H_
