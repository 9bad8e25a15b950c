// Peers that break the protocol.

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/patterns.h"
#include "weft/net/grpc/internal/fields.h"
#include "weft/net/grpc/testing.h"
#include "weft/net/http/client.h"
#include "weft/net/http/gzip.h"

namespace weft::grpc {
namespace {

using FaultsTest = SimulatedTest;
using enum absl::StatusCode;

std::string Framed(std::string_view bytes, char flag = 0, std::optional<uint32_t> claimed = {}) {
  const uint32_t size = claimed.value_or(bytes.size());
  return std::string{flag, static_cast<char>(size >> 24), static_cast<char>(size >> 16),
                     static_cast<char>(size >> 8), static_cast<char>(size)} +
         std::string(bytes);
}

struct BadBody {
  std::string bytes;
  absl::StatusCode code;
  std::string coding = "gzip";
};

std::vector<BadBody> BadBodies() {
  const std::string good = NoteOf("note").SerializeAsString();
  const std::string packed = http::Compress(good);
  return {{Framed(good), kOk},
          {Framed(packed, 1), kOk},
          {Framed(good).substr(0, 3), kInternal},
          {Framed(good).substr(0, 7), kInternal},
          {Framed(good, 0, 3 << 20), kInternal},
          {Framed("\xff\xff"), kInternal},
          {Framed(good, 2), kInternal},
          {Framed(good, 0, (4 << 20) + 1), kResourceExhausted},
          {Framed(good, 0, UINT32_MAX), kResourceExhausted},
          {Framed(http::Compress(NoteOf(std::string(4 << 20, 'x')).SerializeAsString()), 1),
           kResourceExhausted},
          {Framed(good, 1), kInternal},
          {Framed(packed.substr(0, packed.size() - 1), 1), kInternal},
          {Framed(packed, 1), kInternal, "identity"}};
}

TEST_F(FaultsTest, ABadRequestFailsOnlyItsOwnCall) {
  Run(
      [](const NotesClient&, sim::Simulation& sim) {
        http::Client client({.http2 = http::Http2::kAlways});
        auto post = [&](std::string_view method, std::string_view body, http::Header more) {
          const auto reply =
              client.Fetch({.method = "POST",
                            .url = absl::StrCat("http://server/weft.test.Notes/", method),
                            .headers = {{"content-type", "application/grpc+proto"}, more},
                            .body = body});
          return internal::DecodeStatus(reply->trailers.empty() ? reply->headers : reply->trailers)
              ->code();
        };
        // Join takes a failed read for the end.
        for (const auto& [bytes, code, coding] : BadBodies()) {
          for (const char* method : {"Say", "Join", "Chat"})
            EXPECT_EQ(post(method, bytes, {"grpc-encoding", coding}), code)
                << method << bytes.size();
        }
        EXPECT_EQ(post("Say", Framed("x", 1), {"grpc-encoding", "snappy"}), kUnimplemented);
        EXPECT_EQ(post("Say", "", {"a", "b"}), kInternal);
        EXPECT_EQ(post("Say", Framed("") + Framed(""), {"a", "b"}), kInternal);
        EXPECT_EQ(post("Say", Framed(""), {"grpc-timeout", "soon"}), kInternal);
        EXPECT_EQ(post("Say", Framed(""), {"grpc-timeout", "0n"}), kDeadlineExceeded);
        EXPECT_EQ(post("Say", Framed(""), {"grpc-timeout", "99999999H"}), kOk);
        EXPECT_EQ(sim.OpenSockets("test"), 1);
      },
      1);
}

TEST_F(FaultsTest, ABadReplyFailsOnlyItsOwnCall) {
  std::function<absl::Status(http::Response&)> answer;
  server_.Add("POST", "/Bad/Say",
              [&](http::Request&, http::Response& response) { return answer(response); });
  Run(
      [&](const NotesClient&, sim::Simulation& sim) {
        const Channel channel = *Channel::Create("server:80");
        auto call = [&] { return channel.Unary<Note, Note>("/Bad/Say", {}).status().code(); };
        auto given = [&](const std::string& body,
                         const http::Headers& trailers = {{"grpc-status", "0"}},
                         const std::string& coding = "gzip") {
          answer = [=](http::Response& response) {
            response.headers() = {{"content-type", "application/grpc"}, {"grpc-encoding", coding}};
            for (const auto [name, value] : trailers) response.AddTrailer(name, value);
            return response.Write(body);
          };
          return call();
        };
        for (const auto& [bytes, code, coding] : BadBodies())
          EXPECT_EQ(given(bytes, {{"grpc-status", "0"}}, coding), code) << bytes.size();
        EXPECT_EQ(given(""), kInternal);
        EXPECT_EQ(given(Framed("") + Framed("")), kInternal);
        EXPECT_EQ(given(Framed(""), {}), kInternal);
        EXPECT_EQ(given(Framed(""), {{"grpc-status", "99"}}), kUnknown);
        EXPECT_EQ(given(Framed("", 0, 9), {{"grpc-status", "10"},
                                           {"grpc-message", "%zz"},
                                           {"grpc-status-details-bin", "/w"}}),
                  kAborted);
        EXPECT_EQ(given(Framed(""), {{"grpc-status", "0"},
                                     {"large", std::string(40'000, 'x')},
                                     {"larger", std::string(40'000, 'x')}}),
                  kResourceExhausted);
        for (const auto& [status, code] : {std::pair{200, kUnknown},
                                           {401, kUnauthenticated},
                                           {404, kUnimplemented},
                                           {503, kUnavailable}}) {
          answer = [status](http::Response& response) {
            return response.SetStatus(status), response.Send("a page");
          };
          EXPECT_EQ(call(), code);
        }
        answer = [](http::Response& response) {
          return response.AddHeader("content-type", "application/grpc"),
                 response.Write("").IgnoreError(), absl::AbortedError("");
        };
        EXPECT_EQ(call(), kInternal);
        EXPECT_EQ(sim.OpenSockets("test"), 1);
      },
      1);
}

TEST_F(FaultsTest, AStreamMayNotStallWithinAMessage) {
  Run([](const NotesClient&, sim::Simulation&) {
    bool begun = false;
    auto source = [&](std::span<char> buffer) -> absl::StatusOr<size_t> {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(begun ? 9999 : 40)));
      return begun = true, Framed("half", 0, 8).copy(buffer.data(), buffer.size());
    };
    const Instant start = Now();
    const auto reply = http::Client({.http2 = http::Http2::kAlways})
                           .Fetch({.method = "POST",
                                   .url = "http://server/weft.test.Notes/Join",
                                   .headers = {{"content-type", "application/grpc"}},
                                   .body_source = source});
    EXPECT_EQ(internal::DecodeStatus(reply->headers),
              absl::UnavailableError("the body took too long"));
    EXPECT_EQ(absl::ToInt64Seconds(Now() - start), 70);
  });
}

TEST(MetadataFieldTest, BinaryValuesAreSplitAtCommasWithinBounds) {
  EXPECT_EQ(internal::DecodeMetadata({{"a-bin", "YQ==, Yg,!"}, {"x+n", "1"}}).text(),
            "a-bin: a\r\na-bin: b\r\n");
  EXPECT_LT(internal::DecodeMetadata({{std::string(9000, 'a') + "-bin", std::string(9000, ',')}})
                .text()
                .size(),
            100'000);
}

TEST(TimeoutFieldTest, ItIsNeverShorterAndFitsEightDigits) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const absl::Duration time =
        absl::Nanoseconds(static_cast<int64_t>(random() >> (1 + i % 63)) | 1);
    const std::optional<absl::Duration> parsed =
        internal::ParseTimeout(internal::FormatTimeout(time));
    EXPECT_TRUE(parsed >= time && parsed <= time * 1.0001) << time;
  }
  for (const char* bad : {"", "S", "1", "-1S", "1s", " 1S", "123456789S"})
    EXPECT_FALSE(internal::ParseTimeout(bad)) << bad;
}

}  // namespace
}  // namespace weft::grpc
