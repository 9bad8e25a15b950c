// A stream whose peer has sent given bytes, which arrive and leave in pieces of arbitrary sizes.

#ifndef WEFT_TOOLS_FUZZ_SCRIPTED_STREAM_H_
#define WEFT_TOOLS_FUZZ_SCRIPTED_STREAM_H_

#include <algorithm>
#include <random>
#include <string>
#include <string_view>

#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/tools/fuzz/fuzz.h"

namespace weft::fuzz {

class ScriptedStream final : public Stream {
 public:
  ScriptedStream(std::string_view incoming, size_t largest_piece)
      : incoming_(incoming), largest_piece_(largest_piece) {}

  const std::string& written() const { return written_; }

 private:
  size_t Piece(size_t most) { return std::min<size_t>(most, 1 + random_() % largest_piece_); }

  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override {
    WEFT_RETURN_IF_ERROR(CheckCancelled());
    const size_t size = incoming_.copy(buffer.data(), Piece(buffer.size()));
    incoming_.remove_prefix(size);
    return size;
  }
  absl::StatusOr<size_t> DoWrite(std::string_view first,
                                 absl::Span<const std::string_view>) override {
    WEFT_RETURN_IF_ERROR(CheckCancelled());
    const size_t size = Piece(first.size());
    written_ += first.substr(0, size);
    return size;
  }
  absl::Status DoCloseWrite() override { return absl::OkStatus(); }
  void DoAbort() override {}
  absl::Status DoClose() override { return absl::OkStatus(); }

  std::string_view incoming_;
  const size_t largest_piece_;
  std::minstd_rand random_{1};
  std::string written_;
};

// Runs `body` in a fiber. One runtime serves every input, as making one takes longer than most.
inline void InFiber(absl::FunctionRef<void()> body) {
  struct Parts {
    std::unique_ptr<Loop> loop = *Loop::Create({.backend = BackendKind::kEpoll});
    ThreadPool pool;
    Runtime runtime{{}, {loop.get()}, pool};
  };
  static Parts* const parts = new Parts;
  WEFT_FUZZ_CHECK(parts->runtime.RunOnFirstLoop([body] { return body(), absl::OkStatus(); }).ok());
}

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_SCRIPTED_STREAM_H_
