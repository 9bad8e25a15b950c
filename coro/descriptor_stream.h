// A Stream over a connected socket or a pipe. Only TCP can tell its peer of an Abort.
//
// Threads and lifetime: as Stream.

#ifndef WEFT_CORO_DESCRIPTOR_STREAM_H_
#define WEFT_CORO_DESCRIPTOR_STREAM_H_

#include <memory>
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
  PeerState StateOfPeer() const final;

  // Sends what a layer over this stream left with Strand or LeaveGoodbye, and makes the stream
  // good again. Stranded bytes are lost after another write or a close, which is DataLoss here and
  // in Close. Cancelling aborts the stream, as in WriteAll, unless only a goodbye was left.
  absl::Status SendStranded();
  void LeaveGoodbye(std::string&& bytes) final;
  bool has_stranded() const { return stranded_ != nullptr; }

 private:
  // What error messages call this stream.
  virtual std::string Name() const;

  absl::StatusOr<size_t> DoRead(std::span<char> buffer) final;
  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view> rest) final;
  absl::Status DoWaitForInput() final;
  absl::Status DoCloseWrite() final;
  void DoAbort() final;
  void DoStrand(std::string&& bytes) final;
  absl::Status DoClose() final;

  absl::Status Check(int error, std::string_view call) const;

  absl::Status LoseStranded();

  Descriptor descriptor_;
  std::unique_ptr<std::string> stranded_;
  bool only_goodbye_ = false;
};

}  // namespace weft

#endif  // WEFT_CORO_DESCRIPTOR_STREAM_H_
