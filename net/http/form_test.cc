#include "weft/net/http/form.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/multipart.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

constexpr char kMultipart[] =
    "Content-Type: multipart/form-data; x=\"a;boundary=no\"; Boundary=\"B\"\r\n";

std::string PartOf(std::string_view disposition, std::string_view contents) {
  return absl::StrCat("--B\r\nContent-Disposition: form-data; ", disposition, "\r\n\r\n", contents,
                      "\r\n");
}

absl::Status ShowForm(Request& request, Response& response) {
  WEFT_ASSIGN_OR_RETURN(const Values form, ReadForm(request, 20));
  return response.Send(form.Encode());
}

WEFT_TEST(Forms, AreReadInEitherEncodingWithinTheirLimit) {
  const std::string encoded = "Content-Type: application/x-www-form-urlencoded; charset=UTF-8\r\n";
  EXPECT_EQ(Exchange(Post(encoded, "a=1+2&b="), ShowForm), Ok("a=1%202&b="));
  EXPECT_EQ(Exchange(Post(kMultipart, "preamble\r\n" + PartOf("name=a", "1 2") +
                                          PartOf("name=\"b\"", "") + "--B--"),
                     ShowForm),
            Ok("a=1%202&b="));
  EXPECT_EQ(Exchange(Post(kMultipart, "--B\r\nContent-Disposition: x; name=a\r\n\r\n" +
                                          PartOf("name=b", "1") + "--B--"),
                     ShowForm),
            Ok("a=&b=1"));
  const std::string long_part = PartOf("name=a", std::string(11, 'x'));
  for (const auto& [request, status] :
       {std::pair{Post(encoded, std::string(21, 'a')), "413"},
        {Post(kMultipart, long_part + long_part + "--B--"), "413"},
        {Post("Content-Type: application/json\r\n", "{}"), "415"},
        {Post(kMultipart, long_part), "400"},
        {Post("Content-Type: multipart/form-data\r\n", "x"), "400"}}) {
    EXPECT_EQ(Exchange(request, ShowForm).substr(9, 3), status) << request;
  }
}

WEFT_TEST(Forms, UploadsAreStreamedAndTheirNamesMadeSafe) {
  const std::string contents = testing::Pattern(20'000) + "\r\n--\r\n-B\r";
  const std::string body =
      PartOf("name=skipped", contents) + PartOf("name=f; filename=\"../../.bash;rc\"", contents) +
      PartOf("name=f; filename=\"C:\\dir\\%22q%22.txt\"", contents) +
      PartOf("name=f; filename=x; filename*=UTF-8''%C3%A9%00.txt", contents) + "--B--\r\n";
  auto list = [&](Request& request, Response& response) -> absl::Status {
    MultipartReader parts(request);
    for (std::string names;;) {
      WEFT_ASSIGN_OR_RETURN(const Part* const part, parts.Next());
      if (part == nullptr) return response.Send(names);
      if (!part->filename) continue;
      EXPECT_TRUE(*ReadToEnd(parts.body()) == contents);
      names += *part->filename + " ";
    }
  };
  EXPECT_EQ(Exchange(Post(kMultipart, body), list), Ok("bash;rc \"q\".txt \xC3\xA9.txt "));
}

WEFT_TEST(Forms, PartsAreLimitedInNumberAndHeader) {
  auto skip = [](Request& request, Response&) -> absl::Status {
    for (MultipartReader parts(request, {.max_parts = 2, .max_header_size = 100});;) {
      WEFT_ASSIGN_OR_RETURN(const Part* const part, parts.Next());
      if (part == nullptr) return absl::OkStatus();
    }
  };
  const std::string part = PartOf("name=a", "");
  EXPECT_EQ(Exchange(Post(kMultipart, part + part + "--B--"), skip), Ok(""));
  EXPECT_THAT(Exchange(Post(kMultipart, part + part + part + "--B--"), skip),
              HasSubstr("over 2 parts"));
  EXPECT_THAT(Exchange(Post(kMultipart, PartOf(std::string(100, 'x'), "") + "--B--"), skip),
              HasSubstr("over 100 bytes"));
}

WEFT_TEST(Forms, ABackslashInANameIsItself) {
  auto first_name = [](Request& request, Response& response) -> absl::Status {
    MultipartReader parts(request);
    WEFT_ASSIGN_OR_RETURN(const Part* const part, parts.Next());
    const std::string seen = part->name + "|" + part->filename.value_or("");
    WEFT_RETURN_IF_ERROR(parts.Next().status());
    return response.Send(seen);
  };
  for (const auto& [disposition, seen] : {std::pair{R"(name="a\\b")", R"(a\\b|)"},
                                          {R"(name="a\")", R"(a\|)"},
                                          {R"(name="a\"; filename="f")", R"(a\|f)"},
                                          {R"(name="a\"b"; filename="f")", R"(a"b|f)"}}) {
    EXPECT_EQ(Exchange(Post(kMultipart, PartOf(disposition, "x") + "--B--"), first_name), Ok(seen));
  }
}

}  // namespace
}  // namespace weft::http
