// URLs and paths: escapes round-trip, nothing that is accepted can break a request line, and no
// route's parameter can lead out of a directory.

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weft/net/http/cookies.h"
#include "weft/net/http/router.h"
#include "weft/net/http/server.h"
#include "weft/net/http/url.h"
#include "weft/tools/fuzz/fuzz.h"
#include "weft/tools/fuzz/scripted_stream.h"

namespace weft::http {
namespace {

bool IsPlain(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isgraph); }

void FuzzUrl(std::string_view text) {
  const std::string encoded = PercentEncodePath(text);
  WEFT_FUZZ_CHECK(IsPlain(encoded) && PercentDecode(encoded) == text);
  WEFT_FUZZ_CHECK(QueryParameter(absl::StrCat("a=1&b=", encoded, "&c"), "b") == text);
  WEFT_FUZZ_CHECK(PercentDecode(text).value_or("").size() <= text.size());

  const Values values = Values::Parse(text);
  WEFT_FUZZ_CHECK(std::ranges::equal(Values::Parse(values.Encode()), values));
  const Headers cookies = {{"Cookie", text}};
  for (const Header cookie : GetCookies(cookies))
    WEFT_FUZZ_CHECK(cookie.value.find(';') == text.npos);

  // Only a reference that names a host can lead to another.
  const absl::StatusOr<Url> next = Url::Parse("http://h/a/b?q")->Resolve(text);
  WEFT_FUZZ_CHECK(!next.ok() || next->Origin() == "http://h" || text.find("//") != text.npos);

  const absl::StatusOr<Url> url = Url::Parse(text);
  if (!url.ok()) return;
  WEFT_FUZZ_CHECK(url->target.starts_with('/') && IsPlain(url->target) && IsPlain(url->Origin()));
  const absl::StatusOr<Url> again = Url::Parse(url->Origin() + url->target);
  WEFT_FUZZ_CHECK(again.ok() && again->Origin() == url->Origin() && again->target == url->target);
}

void FuzzRoutes(std::string_view target) {
  auto check = [](Request& request, Response&) {
    const std::string_view value = request.parameter("x");
    WEFT_FUZZ_CHECK(!value.starts_with('/') && value.find('\0') == value.npos);
    for (const std::string_view part : absl::StrSplit(value, '/')) {
      WEFT_FUZZ_CHECK(part != "." && part != "..");
    }
    return absl::OkStatus();
  };
  Router router;
  router.Add("GET", "/one/{x}", check).Add("GET", "/{x}/b", check).Add("GET", "/all/{x...}", check);
  const std::string request = absl::StrCat("GET ", target, " HTTP/1.1\r\nHost: h\r\n\r\n");
  fuzz::ScriptedStream stream(request, request.size());
  WEFT_FUZZ_CHECK(ServeConnection(stream, router).ok());
  WEFT_FUZZ_CHECK(stream.written().starts_with("HTTP/1.1 "));
}

}  // namespace
}  // namespace weft::http

WEFT_FUZZ(input) {
  const std::string_view text = input.Rest();
  weft::http::FuzzUrl(text);
  weft::fuzz::InFiber([text] { weft::http::FuzzRoutes(text); });
}
