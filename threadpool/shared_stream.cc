#include "weft/threadpool/shared_stream.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <string>
#include <utility>

namespace weft {
namespace {

// Opening /dev/ptmx, /dev/tty or /dev/console again may give another terminal than this one.
bool IsSameTerminal(int fd, int reopened) {
  unsigned number = 0;
  unsigned first = 0;
  unsigned second = 0;
  return ioctl(fd, TIOCGPTN, &number) < 0 && ioctl(fd, TIOCGDEV, &first) == 0 &&
         ioctl(reopened, TIOCGDEV, &second) == 0 && first == second;
}

}  // namespace

int SharedStream::Open(int fd) {
  Close();
  struct stat status;
  if (fstat(fd, &status) < 0) return errno;

  const bool terminal = isatty(fd) != 0;
  if (terminal || S_ISFIFO(status.st_mode)) {
    const int flags = (fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_CLOEXEC | O_NOCTTY;
    UniqueFd own(open(("/proc/self/fd/" + std::to_string(fd)).c_str(), flags));
    if (own && (!terminal || IsSameTerminal(fd, own.get()))) {
      polled_ = {Host::Kernel(), own.Release(), Descriptor::Kind::kPipe};
      return 0;
    }
  }

  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!copy) return errno;
  if (S_ISSOCK(status.st_mode)) {
    // Each read and write on a socket says for itself that it must not block.
    polled_ = {Host::Kernel(), copy.Release(), Descriptor::Kind::kSocket};
  } else {
    blocking_ = std::move(copy);
    is_file_ = !terminal && !S_ISFIFO(status.st_mode);
  }
  return 0;
}

int SharedStream::Close() {
  WEFT_REQUIRE(!pending(), "a shared stream cannot be closed before its call completes");
  return blocking_ ? Host::Kernel().Close(blocking_.Release()) : polled_.Close();
}

void SharedStream::Read(Loop& loop, Executor& pool, std::span<char> buffer,
                        Callback<IoResult> done) {
  Start(loop, pool, IoRequest::Read(polled_, buffer), done);
}

void SharedStream::Write(Loop& loop, Executor& pool, std::string_view bytes,
                         Callback<IoResult> done) {
  // A pipe that polls as writable takes only this much without blocking.
  if (blocking_ && !is_file_) bytes = bytes.substr(0, PIPE_BUF);
  Start(loop, pool, IoRequest::Write(polled_, bytes), done);
}

void SharedStream::Cancel() {
  if (!pending()) return;
  cancelled_ = true;
  loop_->Cancel(operation_);
  work_.Cancel();
}

void SharedStream::Start(Loop& loop, Executor& pool, const IoRequest& request,
                         Callback<IoResult> done) {
  WEFT_REQUIRE(!pending(), "a shared stream does one thing at a time");
  loop_ = &loop;
  pool_ = &pool;
  request_ = request;
  done_ = done;
  cancelled_ = false;
  if (blocking_) return WaitUntilReady();
  loop.Start(operation_, request, done);
}

// Waiting here, and not in a pool thread's read, is what lets it be cancelled.
void SharedStream::WaitUntilReady() {
  loop_->Start(operation_, IoRequest::Poll(blocking_.get(), request_.reads() ? POLLIN : POLLOUT),
               [this](IoResult ready) {
                 if (!ready.ok()) return done_(ready);
                 if (cancelled_) return done_(Errno{ECANCELED});
                 TransferOnPool();
               });
}

void SharedStream::TransferOnPool() {
  auto transfer = [this](const std::stop_token&) {
    const int fd = blocking_.get();
    result_ =
        ResultOf(TEMP_FAILURE_RETRY(request_.reads() ? read(fd, request_.data, request_.size)
                                                     : write(fd, request_.data, request_.size)));
  };
  // Not the slow lane: it is ready, and output must not queue behind stuck look-ups.
  pool_->Submit(*loop_, work_, Lane::kFast, transfer, [this](int error) {
    if (error != 0) return done_(Errno{error});
    if (result_.error() != EAGAIN) return done_(result_);
    // Whoever shares it has made it non-blocking, and got there first.
    if (cancelled_) return done_(Errno{ECANCELED});
    WaitUntilReady();
  });
}

}  // namespace weft
