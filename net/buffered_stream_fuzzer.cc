// Sequences of reads and writes on a BufferedStream, against a string.

#include <string>
#include <string_view>

#include "weft/net/buffered_stream.h"
#include "weft/tools/fuzz/fuzz.h"
#include "weft/tools/fuzz/scripted_stream.h"

namespace weft::net {
namespace {

// `size` is how much the model would take, were there no end and no limit.
void CheckView(const absl::StatusOr<std::string_view>& got, size_t size, size_t limit,
               std::string_view& unread) {
  if (size <= std::min(limit, unread.size())) {
    WEFT_FUZZ_CHECK(got.ok() && *got == unread.substr(0, size));
    unread.remove_prefix(size);
  } else if (unread.size() >= limit || (size > limit && size != std::string_view::npos &&
                                        absl::IsResourceExhausted(got.status()))) {
    WEFT_FUZZ_CHECK(absl::IsResourceExhausted(got.status()));
  } else {
    WEFT_FUZZ_CHECK(unread.empty() ? got.ok() && got->empty() : absl::IsOutOfRange(got.status()));
  }
}

void FuzzBuffering(fuzz::Input& input) {
  const BufferOptions options{.max_read = size_t{1} << input.Below(15),
                              .write_buffer = input.Below(64)};
  const size_t piece = size_t{1} << input.Below(14);
  // Repeated, so that a short input outgrows the buffers.
  const std::string_view unit = input.Take(input.Below(64));
  std::string incoming;
  for (size_t count = input.Below(256); count > 0; --count) incoming += unit;
  const std::string_view early = std::string_view(incoming).substr(0, input.Below(8));

  fuzz::ScriptedStream inner(std::string_view(incoming).substr(early.size()), piece);
  BufferedStream stream(inner, options, early);
  std::string_view unread = incoming;
  std::string written;
  while (!input.empty()) {
    const size_t action = input.Below(5);
    const size_t unit_size = 1 + input.Below(256);
    const size_t size = unit_size << input.Below(7);
    if (action == 0) CheckView(stream.ReadExactly(size), size, options.max_read, unread);
    if (action == 1 && !input.empty()) {
      const std::string_view delimiter = input.Take(1 + size % 3);
      const size_t at = unread.find(delimiter);
      CheckView(stream.ReadUntil(delimiter), at == unread.npos ? at : at + delimiter.size(),
                options.max_read, unread);
    }
    if (action == 2) {
      std::string buffer(size, '\0');
      buffer.resize(*stream.Read(buffer));
      WEFT_FUZZ_CHECK(buffer.empty() == unread.empty() && unread.starts_with(buffer));
      unread.remove_prefix(buffer.size());
    }
    if (action == 3) {
      const std::string_view bytes = input.Take(size % 100);
      written += bytes;
      WEFT_FUZZ_CHECK(stream.WriteAll(bytes).ok());
    }
    if (action == 4) WEFT_FUZZ_CHECK(stream.Flush().ok() && inner.written() == written);
    WEFT_FUZZ_CHECK(unread.starts_with(stream.buffered()) && written.starts_with(inner.written()));
    WEFT_FUZZ_CHECK(written.size() - inner.written().size() <= options.write_buffer);
  }
  WEFT_FUZZ_CHECK(stream.Close().ok() && inner.written() == written);
}

}  // namespace
}  // namespace weft::net

WEFT_FUZZ(input) {
  weft::fuzz::InFiber([&] { weft::net::FuzzBuffering(input); });
}
