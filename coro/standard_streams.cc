#include "weft/coro/standard_streams.h"

#include <fcntl.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/offload/await.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/threadpool/shared_stream.h"

namespace weft {
namespace {

std::string NameOf(int fd) {
  constexpr const char* kStandard[] = {"standard input", "standard output", "standard error"};
  return fd >= 0 && fd < 3 ? kStandard[fd] : absl::StrCat("fd ", fd);
}

class StandardStream final : public Stream {
 public:
  absl::Status Open(int fd) {
    name_ = NameOf(fd);
    // A spare copy of a pipe's write end would keep its reader from seeing the end.
    const int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    int error = mode != O_WRONLY ? reader_.Open(fd) : 0;
    if (error == 0 && mode != O_RDONLY) error = writer_.Open(fd);
    return ErrnoStatus(error, "open", name_);
  }

 private:
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override {
    return Transfer("read", reader_, &SharedStream::Read, buffer);
  }

  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view>) override {
    return Transfer("write", writer_, &SharedStream::Write, first);
  }

  absl::Status DoCloseWrite() override { return ErrnoStatus(writer_.Close(), "close", name_); }
  void DoAbort() override {}

  absl::Status DoClose() override {
    absl::Status status = DoCloseWrite();
    status.Update(ErrnoStatus(reader_.Close(), "close", name_));
    return status;
  }

  template <typename Method, typename Bytes>
  absl::StatusOr<size_t> Transfer(const char* call, SharedStream& stream, Method start,
                                  Bytes bytes) {
    IoResult size = Errno{ErrnoOf(BeginWait())};
    if (size.ok()) {
      size = internal::Await(call, stream, size, [&](auto done) {
        (stream.*start)(CurrentLoop(), Runtime::Current().pool(), bytes, done);
      });
    }
    if (!size.ok()) return internal::RequestStatus(size.error(), call, name_);
    return *size;
  }

  std::string name_;
  SharedStream reader_;
  SharedStream writer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> OpenSharedStream(int fd) {
  auto stream = std::make_unique<StandardStream>();
  WEFT_RETURN_IF_ERROR(stream->Open(fd));
  return stream;
}

}  // namespace weft
