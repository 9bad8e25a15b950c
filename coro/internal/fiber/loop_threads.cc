#include "weft/coro/internal/fiber/loop_threads.h"

#include <pthread.h>

#include <future>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"

namespace weft::internal {
namespace {

absl::StatusOr<std::unique_ptr<Loop>> CreateLoop(const LoopOptions& options) {
  std::string why;
  Result<std::unique_ptr<Loop>> loop = Loop::Create(options, &why);
  if (!loop.ok()) return WithErrno({absl::ErrnoToStatusCode(loop.error()), why}, loop.error());
  return *std::move(loop);
}

}  // namespace

absl::Status LoopThreads::Start(size_t count, const LoopOptions& options) {
  WEFT_ASSIGN_OR_RETURN(first_, CreateLoop(options));
  loops_.push_back(first_.get());
  while (loops_.size() < count) WEFT_RETURN_IF_ERROR(StartThread(options));
  return absl::OkStatus();
}

absl::Status LoopThreads::StartThread(const LoopOptions& options) {
  std::promise<absl::StatusOr<Loop*>> promise;
  std::future<absl::StatusOr<Loop*>> started = promise.get_future();
  try {
    threads_.emplace_back([options, index = loops_.size(), promise = std::move(promise)]() mutable {
      pthread_setname_np(pthread_self(), absl::StrCat("weft-loop-", index).c_str());
      const absl::StatusOr<std::unique_ptr<Loop>> loop = CreateLoop(options);
      if (!loop.ok()) return promise.set_value(loop.status());
      const Loop::Hold hold(**loop);
      promise.set_value(loop->get());
      (*loop)->Run();
    });
  } catch (const std::system_error& error) {
    return ErrnoStatus(error.code().value(), "starting a loop's thread");
  }
  WEFT_ASSIGN_OR_RETURN(Loop* const loop, started.get());
  loops_.push_back(loop);
  return absl::OkStatus();
}

void LoopThreads::RunOn(size_t index, absl::FunctionRef<void()> function) {
  if (index == 0) return function();
  Waiter waiter("a loop's thread");
  loops_[index]->Post([&] {
    function();
    waiter.Wake();
  });
  waiter.WaitUntilWoken();
}

void LoopThreads::StopOthers() {
  for (; loops_.size() > 1; loops_.pop_back()) {
    Loop* const loop = loops_.back();
    loop->Post([loop] { loop->Stop(); });
  }
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

}  // namespace weft::internal
