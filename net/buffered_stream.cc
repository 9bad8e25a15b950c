#include "weft/net/buffered_stream.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/idle.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace weft::net {
namespace {

constexpr size_t kReadSize = 4096;
// Close ignores cancellation, so a peer that has stopped reading needs some other bound.
constexpr absl::Duration kFlushOnClose = absl::Seconds(10);

}  // namespace

BufferedStream::~BufferedStream() {
  if (!output_.empty() && !aborted()) inner_.Strand(std::move(output_));
}

void BufferedStream::DoStrand(std::string&& bytes) {
  inner_.Strand(std::exchange(output_, {}) + bytes);
}

template <typename Find>
absl::StatusOr<std::string_view> BufferedStream::ReadWhen(Find find) {
  if (calls().closed()) return PendingCalls::ClosedError("read");
  const PendingCalls::Call call(calls());
  WEFT_RETURN_IF_ERROR(BeginWait());
  for (;;) {
    if (const size_t size = find(buffered().substr(0, options_.max_read))) {
      const std::string_view found = buffered().substr(0, size);
      input_.Consume(size);
      return found;
    }
    if (buffered().size() >= options_.max_read) {
      return FromDependency(absl::ResourceExhaustedError(
          absl::StrCat("read: no delimiter in ", options_.max_read, " bytes")));
    }
    WEFT_ASSIGN_OR_RETURN(const size_t more, Fill());
    if (more > 0) continue;
    if (buffered().empty()) return std::string_view();
    return FromDependency(absl::OutOfRangeError(
        absl::StrCat("read: the stream ended partway, after ", buffered().size(), " bytes")));
  }
}

absl::StatusOr<std::string_view> BufferedStream::ReadExactly(size_t size) {
  if (size == 0) return std::string_view();
  if (size > options_.max_read) {
    return FromDependency(absl::ResourceExhaustedError(
        absl::StrCat("read: ", size, " bytes are over the limit of ", options_.max_read)));
  }
  return ReadWhen([size](std::string_view bytes) { return bytes.size() >= size ? size : 0; });
}

absl::StatusOr<std::string_view> BufferedStream::ReadUntil(std::string_view delimiter) {
  if (delimiter.empty()) return InvalidInput("read: the delimiter is empty");
  size_t searched = 0;
  return ReadWhen([&](std::string_view bytes) -> size_t {
    const size_t at = delimiter.size() == 1 ? bytes.find(delimiter[0], searched)
                                            : bytes.find(delimiter, searched);
    searched = bytes.size() - std::min(bytes.size(), delimiter.size() - 1);
    return at == std::string_view::npos ? 0 : at + delimiter.size();
  });
}

absl::StatusOr<size_t> BufferedStream::Fill() {
  WEFT_REQUIRE(!std::exchange(filling_, true),
               "one reader and one writer may wait on a stream at a time");
  const absl::Cleanup done = [this] { filling_ = false; };
  return WhileFlushing([this] { return input_.Fill(inner_); });
}

// Not one after the other: the peer may be unable to take more until this side has read.
absl::StatusOr<size_t> BufferedStream::WhileFlushing(
    absl::FunctionRef<absl::StatusOr<size_t>()> read) {
  if (output_.empty() || aborted()) return read();
  absl::StatusOr<size_t> size;
  const absl::Status flushed = WithScope([&](Scope& scope) {
    // It gets its first turn when the read parks.
    WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "flush"}, [this] { return FlushInTurn(); }));
    size = read();
    scope.Cancel();
    return absl::OkStatus();
  });
  return size.ok() || flushed.ok() ? size : flushed;
}

absl::StatusOr<size_t> BufferedStream::DoRead(std::span<char> buffer) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  if (buffered().empty() && buffer.size() >= kReadSize)
    return WhileFlushing([&] { return inner_.Read(buffer); });
  if (buffered().empty()) WEFT_RETURN_IF_ERROR(Fill().status());
  const size_t size = buffered().copy(buffer.data(), buffer.size());
  input_.Consume(size);
  return size;
}

absl::Status BufferedStream::DoWaitForInput() {
  WEFT_RETURN_IF_ERROR(BeginWait());
  return buffered().empty() ? Fill().status() : absl::OkStatus();
}

absl::StatusOr<size_t> BufferedStream::DoWrite(std::string_view first,
                                               absl::Span<const std::string_view>) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  // Adding to the buffer needs no turn unless that is being written.
  if (!writing_output_ && !write_closed() && output_.size() + first.size() <= options_.write_buffer)
    return BorrowBuffer(output_).append(first), first.size();
  WEFT_RETURN_IF_ERROR(output_turn_.Acquire());
  const absl::Cleanup release = [this] { output_turn_.Release(); };
  if (write_closed()) return ErrnoStatus(EPIPE, "write");
  if (output_.size() + first.size() > options_.write_buffer) WEFT_RETURN_IF_ERROR(WriteOutput());
  if (first.size() > options_.write_buffer) return inner_.WriteSome(first);
  BorrowBuffer(output_).append(first);
  return first.size();
}

absl::Status BufferedStream::Flush() {
  if (calls().closed()) return PendingCalls::ClosedError("flush");
  const PendingCalls::Call call(calls());
  return FlushInTurn();
}

absl::Status BufferedStream::FlushInTurn() {
  WEFT_RETURN_IF_ERROR(output_turn_.Acquire());
  const absl::Cleanup release = [this] { output_turn_.Release(); };
  absl::Status status = WriteOutput();
  if (!status.ok() && CheckCancelled().ok()) Abort();
  return status;
}

absl::Status BufferedStream::WriteOutput() {
  writing_output_ = true;
  const absl::Cleanup done = [this] { writing_output_ = false; };
  while (!output_.empty()) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, inner_.WriteSome(output_));
    output_.erase(0, size);
  }
  ReturnBuffer(output_);
  return absl::OkStatus();
}

absl::Status BufferedStream::DoCloseWrite() {
  WEFT_RETURN_IF_ERROR(FlushInTurn());
  return inner_.CloseWrite();
}

absl::Status BufferedStream::DoClose() {
  absl::Status status;
  if (!aborted()) {
    const Timeout timeout(kFlushOnClose);
    status = WriteOutput();
    if (!status.ok()) inner_.Abort();
  }
  output_.clear();
  status.Update(inner_.Close());
  return status;
}

}  // namespace weft::net
