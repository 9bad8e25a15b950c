#include "weft/loop/full_write.h"

namespace weft {

void FullWrite::Start(Loop& loop, Descriptor& to, std::string_view bytes, Callback<int> done) {
  loop_ = &loop;
  to_ = &to;
  bytes_ = bytes;
  written_ = 0;
  done_ = done;
  cancelled_ = false;
  WriteMore();
}

void FullWrite::Cancel() {
  if (!pending()) return;
  cancelled_ = true;
  loop_->Cancel(operation_);
}

void FullWrite::WriteMore() {
  loop_->Start(operation_, IoRequest::Write(*to_, bytes_.substr(written_)), [this](IoResult size) {
    if (!size.ok()) return done_(size.error());
    written_ += *size;
    if (written_ == bytes_.size()) return done_(0);
    // If it is being closed, another write would complete after the close has.
    if (cancelled_ || to_->closing()) return done_(ECANCELED);
    WriteMore();
  });
}

}  // namespace weft
