// Reads header fields line by line, as leniently as browsers do: for replies, and for the parts of
// a multipart body.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_FIELD_LINES_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_FIELD_LINES_H_

#include <string>
#include <string_view>

#include "weft/net/http/headers.h"

namespace weft::http::internal {

class FieldLines {
 public:
  // `line` is without its ending. An empty one ends the fields. Returns false if it holds a NUL.
  bool Take(std::string_view line, Headers& into);

  // Whether any line had to be mended or skipped.
  bool irregular = false;

 private:
  void Commit(Headers& into);

  std::string field_;  // The last one, which the next line may continue.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_FIELD_LINES_H_
