// Reads a multipart/form-data body part by part, so that an upload need not fit in memory.
//
//   weft::http::MultipartReader parts(request);
//   for (;;) {
//     WEFT_ASSIGN_OR_RETURN(const weft::http::Part* part, parts.Next());
//     if (part == nullptr) break;
//     WEFT_RETURN_IF_ERROR(Store(part->name, parts.body()));
//   }
//
// Return its errors from the handler: a body that is not multipart gives 415, a malformed one 400,
// and one past a limit 413. Cancelling loses no bytes.
//
// Threads: one fiber at a time.
// Lifetime: the request, or the stream, outlives it.

#ifndef WEFT_NET_HTTP_MULTIPART_H_
#define WEFT_NET_HTTP_MULTIPART_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/stream.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/field_lines.h"
#include "weft/net/http/request.h"

namespace weft::http {

struct MultipartLimits {
  size_t max_parts = 1000;
  size_t max_header_size = size_t{16} << 10;  // For each part.
};

struct Part {
  std::string name;
  // Set for a file. It is the client's word, less any folders, leading dots and control characters,
  // and may be empty.
  std::optional<std::string> filename;
  Headers headers;
};

class MultipartReader {
 public:
  explicit MultipartReader(Request& request, const MultipartLimits& limits = {})
      : MultipartReader(request.body(), request.headers().Get("Content-Type").value_or(""),
                        limits) {}
  MultipartReader(Stream& body, std::string_view content_type, const MultipartLimits& limits = {});
  MultipartReader(const MultipartReader&) = delete;

  // Skips the rest of this part. Gives the next, which lasts until the next call, or null at the
  // end.
  absl::StatusOr<const Part*> Next();
  // As Stream::Read, for this part's contents.
  absl::StatusOr<size_t> Read(std::span<char> buffer);
  // Read, as a stream that cannot be written to. Past its limit, ReadToEnd's error gives 413.
  Stream& body() { return *part_body_; }

 private:
  enum class State : uint8_t { kContents, kAfterDelimiter, kHeader, kAfterHeader, kEnd };

  std::string_view unread() const { return std::string_view(buffer_).substr(begin_); }
  absl::Status Fill();
  // How many of the unread bytes are known to be contents. 0 at a delimiter.
  absl::StatusOr<size_t> AwaitContents();
  absl::StatusOr<std::string_view> ReadLine();
  void Describe();
  absl::Status Refuse(int status, std::string_view why);

  Stream& source_;
  const MultipartLimits limits_;
  const std::unique_ptr<Stream> part_body_;
  std::string delimiter_;
  std::string buffer_ = "\r\n";  // So that the first delimiter looks like the others.
  size_t begin_ = 0;
  size_t contents_ = 0;
  State state_ = State::kContents;
  size_t parts_ = 0;
  size_t header_size_ = 0;
  internal::FieldLines fields_;
  Part part_;
  absl::Status refusal_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_MULTIPART_H_
