// A write that goes on until every byte is taken.
//
// Threads and lifetime: as Operation. It is the descriptor's one writer until it completes.

#ifndef WEFT_LOOP_FULL_WRITE_H_
#define WEFT_LOOP_FULL_WRITE_H_

#include <cstddef>
#include <string_view>

#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/loop/operation.h"

namespace weft {

class FullWrite {
 public:
  // `done` gets 0 or an errno.
  void Start(Loop& loop, Descriptor& to, std::string_view bytes, Callback<int> done);
  // Makes it stop with ECANCELED, unless it has written everything.
  void Cancel();

  bool pending() const { return operation_.pending(); }
  // How far it got.
  size_t written() const { return written_; }

 private:
  void WriteMore();

  Operation operation_;
  Loop* loop_ = nullptr;
  Descriptor* to_ = nullptr;
  std::string_view bytes_;
  size_t written_ = 0;
  Callback<int> done_;
  bool cancelled_ = false;
};

}  // namespace weft

#endif  // WEFT_LOOP_FULL_WRITE_H_
