// A Stream over a connected socket or a pipe. Only TCP can tell its peer of an Abort.
//
// Threads and lifetime: as Stream.

#ifndef WEFT_CORO_DESCRIPTOR_STREAM_H_
#define WEFT_CORO_DESCRIPTOR_STREAM_H_

#include <string>
#include <utility>

#include "weft/coro/stream.h"
#include "weft/loop/descriptor.h"

namespace weft {

class DescriptorStream : public Stream {
 public:
  // A closed stream.
  DescriptorStream() = default;
  explicit DescriptorStream(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  // For socket options, and operations that Stream does not have.
  Descriptor& descriptor() { return descriptor_; }
  const Descriptor& descriptor() const { return descriptor_; }

  size_t Undelivered() const final;

 private:
  // What error messages call this stream.
  virtual std::string Name() const;

  absl::StatusOr<size_t> DoRead(std::span<char> buffer) final;
  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view> rest) final;
  absl::Status DoCloseWrite() final;
  void DoAbort() final;
  absl::Status DoClose() final;

  absl::Status Check(int error, std::string_view call) const;

  Descriptor descriptor_;
};

}  // namespace weft

#endif  // WEFT_CORO_DESCRIPTOR_STREAM_H_
