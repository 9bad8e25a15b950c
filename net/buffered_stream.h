// Reads by count or delimiter, and gathers small writes.
//
//   weft::net::BufferedStream stream(tcp);
//   for (;;) {
//     WEFT_ASSIGN_OR_RETURN(std::string_view line, stream.ReadUntil("\n"));
//     if (line.empty()) return stream.Close();
//     WEFT_RETURN_IF_ERROR(stream.WriteAll(Answer(line)));
//   }
//
// Written bytes leave when the buffer is full, on Flush, CloseWrite or Close, and when a read has
// to wait. So replies to pipelined requests leave together, and none is held while the peer waits
// for it. Bytes written while another fiber's read is already waiting need a Flush.
//
// Cancelling a read or a Flush loses no bytes in either direction. While a read waits for
// long, the stream holds no buffers.
//
// Threads: as Stream.
// Lifetime: `inner` outlives it. Views that it returns last until the next read. Destroying it with
// bytes unflushed aborts `inner`, whose Close then gives DataLoss. But if it was a handler's, which
// then returns OK, Serve sends them.

#ifndef WEFT_NET_BUFFERED_STREAM_H_
#define WEFT_NET_BUFFERED_STREAM_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/stream.h"
#include "weft/net/input_buffer.h"

namespace weft::net {

struct BufferOptions {
  // The longest that ReadExactly and ReadUntil return. Beyond it they give ResourceExhausted.
  size_t max_read = size_t{1} << 20;
  // 0 sends every write at once.
  size_t write_buffer = size_t{16} << 10;
};

class BufferedStream final : public Stream {
 public:
  // `unread` is read before anything from `inner`.
  explicit BufferedStream(Stream& inner, const BufferOptions& options = {},
                          std::string_view unread = {})
      : inner_(inner), options_(options), input_(64 << 10, unread) {}
  ~BufferedStream() override;

  // These give an empty view at the end of the stream. If it ends partway they give OutOfRange, and
  // Read can still get the rest.
  absl::StatusOr<std::string_view> ReadExactly(size_t size);
  // Up to and including `delimiter`, which is not empty.
  absl::StatusOr<std::string_view> ReadUntil(std::string_view delimiter);

  // What has arrived and not been read.
  std::string_view buffered() const { return input_.bytes(); }

  absl::Status Flush();

  size_t Undelivered() const override { return output_.size() + inner_.Undelivered(); }
  PeerState StateOfPeer() const override { return inner_.StateOfPeer(); }

 private:
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override;
  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view> rest) override;
  absl::Status DoWaitForInput() override;
  absl::Status DoCloseWrite() override;
  void DoAbort() override { inner_.Abort(); }
  void DoStrand(std::string&& bytes) override;
  absl::Status DoClose() override;

  // `find` gives the size to return, or 0 if it needs more.
  template <typename Find>
  absl::StatusOr<std::string_view> ReadWhen(Find find);
  absl::StatusOr<size_t> Fill();
  absl::StatusOr<size_t> WhileFlushing(absl::FunctionRef<absl::StatusOr<size_t>()> read);
  absl::Status FlushInTurn();
  absl::Status WriteOutput();

  Stream& inner_;
  const BufferOptions options_;
  InputBuffer input_;
  bool filling_ = false;
  bool writing_output_ = false;
  Semaphore output_turn_{1};  // The reader flushes too.
  std::string output_;
};

}  // namespace weft::net

#endif  // WEFT_NET_BUFFERED_STREAM_H_
