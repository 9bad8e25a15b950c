#include "weft/coro/descriptor_stream.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "weft/coro/io.h"
#include "weft/coro/status.h"
#include "weft/loop/socket.h"

namespace weft {
namespace {

iovec Piece(std::string_view bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }

// Apart, so that a plain write does not have the array in its frame.
[[gnu::noinline]] IoResult WriteVector(Descriptor& to, std::string_view first,
                                       absl::Span<const std::string_view> rest) {
  std::array<iovec, 32> pieces;
  pieces[0] = Piece(first);
  rest = rest.subspan(0, pieces.size() - 1);
  std::ranges::transform(rest, pieces.begin() + 1, Piece);
  return AwaitIo(IoRequest::WriteVector(to, {pieces.data(), rest.size() + 1}));
}

}  // namespace

std::string DescriptorStream::Name() const {
  return descriptor_.kind() == Descriptor::Kind::kPipe ? "pipe" : "socket";
}

absl::Status DescriptorStream::Check(int error, std::string_view call) const {
  return error == 0 ? absl::OkStatus() : ErrnoStatus(error, call, Name());
}

absl::StatusOr<size_t> DescriptorStream::DoRead(std::span<char> buffer) {
  const IoResult size = AwaitIo(IoRequest::Read(descriptor_, buffer));
  if (!size.ok()) return Check(size.error(), "read");
  return *size;
}

absl::Status DescriptorStream::DoWaitForInput() {
  return Check(AwaitIo(IoRequest::Readable(descriptor_)).error(), "read");
}

absl::StatusOr<size_t> DescriptorStream::DoWrite(std::string_view first,
                                                 absl::Span<const std::string_view> rest) {
  stranded_.reset();
  const IoResult size = rest.empty() ? AwaitIo(IoRequest::Write(descriptor_, first))
                                     : WriteVector(descriptor_, first, rest);
  if (size.ok()) return *size;
  return Check(size.error(), "write");
}

absl::Status DescriptorStream::DoCloseWrite() {
  // A pipe's end goes one way, so closing it says "no more". A terminal has no way to say that.
  if (descriptor_.kind() == Descriptor::Kind::kPipe) {
    const bool one_way = (fcntl(descriptor_.fd(), F_GETFL) & O_ACCMODE) == O_WRONLY;
    return one_way || !descriptor_.is_open() ? DoClose() : Check(ENOTSUP, "shutdown");
  }
  return Check(ShutdownWrite(descriptor_), "shutdown");
}

void DescriptorStream::DoAbort() {
  // It can only fail on a socket that is already closed.
  if (descriptor_.kind() == Descriptor::Kind::kTcp) std::ignore = ResetOnClose(descriptor_);
}

void DescriptorStream::DoStrand(std::string&& bytes) {
  stranded_ = std::make_unique<std::string>(std::move(bytes));
  only_goodbye_ = false;
  DoAbort();
}

void DescriptorStream::LeaveGoodbye(std::string&& bytes) {
  if (aborted()) return;
  stranded_ = std::make_unique<std::string>(std::move(bytes));
  only_goodbye_ = true;
}

absl::Status DescriptorStream::SendStranded() {
  if (stranded_ == nullptr) return absl::OkStatus();
  if (!descriptor_.is_open() || write_closed() || !Unstrand()) return LoseStranded();
  if (descriptor_.kind() == Descriptor::Kind::kTcp)
    std::ignore = SetOption(descriptor_, SOL_SOCKET, SO_LINGER, linger{});  // Undoes DoAbort.
  const std::unique_ptr<std::string> bytes = std::move(stranded_);
  if (!only_goodbye_) return WriteAll(*bytes);
  // Unlike WriteAll, this does not reset the whole reply before it if it is cancelled.
  WriteSome(*bytes).IgnoreError();
  return absl::OkStatus();
}

absl::Status DescriptorStream::LoseStranded() {
  if (std::exchange(stranded_, nullptr) == nullptr || only_goodbye_) return absl::OkStatus();
  return FromDependency(absl::DataLossError(absl::StrCat(
      "write ", Name(), ": buffered bytes were never sent; Flush or Close the BufferedStream")));
}

absl::Status DescriptorStream::DoClose() {
  absl::Status status = LoseStranded();
  status.Update(Check(descriptor_.Close(), "close"));
  return status;
}

PeerState DescriptorStream::StateOfPeer() const {
  return descriptor_.is_open() ? descriptor_.host().StateOfPeer(descriptor_.fd())
                               : PeerState::kGone;
}

size_t DescriptorStream::Undelivered() const {
  return descriptor_.kind() == Descriptor::Kind::kTcp
             ? descriptor_.host().Undelivered(descriptor_.fd())
             : 0;
}

}  // namespace weft
