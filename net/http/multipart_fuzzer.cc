// A multipart body must give the same parts however it arrives, and only safe file names.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/multipart.h"
#include "weft/tools/fuzz/fuzz.h"
#include "weft/tools/fuzz/scripted_stream.h"

namespace weft::http {
namespace {

std::vector<std::string> Parts(std::string_view bytes, size_t piece) {
  fuzz::ScriptedStream stream(bytes, piece);
  MultipartReader reader(stream, "multipart/form-data; boundary=B", {.max_header_size = 200});
  std::vector<std::string> seen;
  for (;;) {
    const absl::StatusOr<const Part*> part = reader.Next();
    if (!part.ok()) seen.emplace_back(part.status().message());
    if (part.value_or(nullptr) == nullptr) return seen;
    const std::string name = (*part)->filename.value_or("");
    WEFT_FUZZ_CHECK(!name.starts_with('.') &&
                    name.find_first_of(std::string_view("/\\\0\n", 4)) == name.npos);
    for (const Header field : (*part)->headers) WEFT_FUZZ_CHECK(IsValid(field));
    const std::string contents = reader.body().ReadToEnd(SIZE_MAX).value_or("");
    WEFT_FUZZ_CHECK(!absl::StrContains(contents, "\r\n--B"));
    seen.push_back(absl::StrCat((*part)->name, " ", name, " ", contents));
  }
}

}  // namespace
}  // namespace weft::http

WEFT_FUZZ(input) {
  const std::string_view bytes = input.Rest();
  weft::fuzz::InFiber([bytes] {
    const auto whole = weft::http::Parts(bytes, size_t{1} << 30);
    for (const size_t piece : {1, 13}) WEFT_FUZZ_CHECK(weft::http::Parts(bytes, piece) == whole);
  });
}
