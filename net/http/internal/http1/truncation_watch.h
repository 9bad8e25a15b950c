// Tells whether a file has been cut back past a page, even if it has since grown again, which its
// size and times cannot tell from an append. It marks a private copy of the page: a truncation
// discards those.
//
// Threads: one at a time. Start and Truncated may wait for the disk.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_TRUNCATION_WATCH_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_TRUNCATION_WATCH_H_

#include <cstdint>

namespace weft::http::internal {

class TruncationWatch {
 public:
  TruncationWatch() = default;
  TruncationWatch(const TruncationWatch&) = delete;
  ~TruncationWatch();

  // Watches the page that holds `offset`. Returns false if that cannot be done.
  bool Start(int file, int64_t offset);
  bool started() const { return page_ != nullptr; }
  bool Truncated() const;

 private:
  void* page_ = nullptr;
  uint64_t mark_ = 0;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_TRUNCATION_WATCH_H_
