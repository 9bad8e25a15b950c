// One file call in flight, as FileSystem::Start is offered it. However it is carried out, it can be
// cancelled until it begins, and then reports its true outcome. Programs use FileRequest.
//
// Threads: its loop's thread.

#ifndef WEFT_THREADPOOL_FILE_OPERATION_H_
#define WEFT_THREADPOOL_FILE_OPERATION_H_

#include <optional>
#include <stop_token>

#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/loop/operation.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/file_transfer.h"

namespace weft {

class FileOperation {
 public:
  // Starts a read, a write or a sync on the loop's ring, if there is one and the file suits it.
  bool TryOnRing();
  // Submits the blocking calls that do the same.
  void RunOn(Executor& executor) { executor.Submit(loop_, work_, lane_, run_, done_); }

 private:
  friend class FileRequest;

  FileOperation(Loop& loop, Executor& pool) : loop_(loop), pool_(pool) {}

  // `run` makes the blocking calls. `done` is given 0, or why nothing was done, as for pool work.
  void Start(FileSystem& files, Lane lane, Callback<const std::stop_token&> run,
             Callback<int> done);
  void Cancel();
  void StepOnRing(FileTransfer& transfer);

  Loop& loop_;
  Executor& pool_;
  std::optional<FileTransfer> transfer_;  // For a read, a write or a sync.
  Lane lane_ = Lane::kFast;
  bool cancelled_ = false;
  Callback<const std::stop_token&> run_;
  Callback<int> done_;
  Work work_;
  Operation on_ring_;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_FILE_OPERATION_H_
