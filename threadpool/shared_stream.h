// Reads or writes a descriptor that other processes share, such as standard input or output, be it
// a pipe, a socket, a terminal or a file. It never blocks the loop, and never changes the
// descriptor's flags, which would break the shell or the rest of a pipeline.
//
//   int error = input_.Open(STDIN_FILENO);
//   input_.Read(loop, pool, buffer_, [this](weft::IoResult size) { ... });
//
// A pipe or terminal is opened afresh, non-blocking, through /proc. Files, and whatever cannot be
// opened that way, go through the pool, at the file's own position.
//
// Threads and lifetime: as Operation. It does one thing at a time. Destruction closes its own copy,
// and leaves the original open.

#ifndef WEFT_THREADPOOL_SHARED_STREAM_H_
#define WEFT_THREADPOOL_SHARED_STREAM_H_

#include <span>
#include <string_view>

#include "weft/loop/callback.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/loop.h"
#include "weft/loop/unique_fd.h"
#include "weft/threadpool/executor.h"

namespace weft {

class SharedStream {
 public:
  // Each returns 0 or an errno.
  [[nodiscard]] int Open(int fd);
  int Close();

  // As IoRequest::Read and IoRequest::Write: either may be short.
  void Read(Loop& loop, Executor& pool, std::span<char> buffer, Callback<IoResult> done);
  void Write(Loop& loop, Executor& pool, std::string_view bytes, Callback<IoResult> done);
  // ECANCELED means that nothing was transferred. A call that the pool has begun is waited for.
  void Cancel();

  bool pending() const { return operation_.pending() || work_.pending(); }

 private:
  void Start(Loop& loop, Executor& pool, const IoRequest& request, Callback<IoResult> done);
  void WaitUntilReady();
  void TransferOnPool();

  Descriptor polled_;  // Or else:
  UniqueFd blocking_;
  bool is_file_ = false;

  Loop* loop_ = nullptr;
  Executor* pool_ = nullptr;
  IoRequest request_;
  Callback<IoResult> done_;
  bool cancelled_ = false;
  Operation operation_;
  Work work_;
  IoResult result_ = 0;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_SHARED_STREAM_H_
