// Weft's side of the features in //net/http. A client and its server share the one loop.

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/patterns.h"
#include "weft/net/http/client.h"
#include "weft/net/http/events.h"
#include "weft/net/http/gzip.h"
#include "weft/net/http/json.h"
#include "weft/net/http/multipart.h"
#include "weft/net/http/reverse_proxy.h"
#include "weft/net/http/server.h"
#include "weft/net/http/url.h"
#include "weft/tools/bench/micro/weft_features.h"

namespace weft::bench {
namespace {

using http::Request;
using http::Response;

absl::Status Queries(benchmark::State& state, size_t size) {
  std::string query;
  for (size_t i = 0; i < size; ++i)
    absl::StrAppend(&query, i > 0 ? "&" : "", "name", i, "=a+b%2Fc");
  return Repeat(state, [&] { return Expect(http::Values::Parse(query).size() == size); });
}

absl::Status Gzips(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  return Repeat(state, [&] { return Expect(http::Compress(text).size() < size); });
}

absl::Status Gunzips(benchmark::State& state, size_t size) {
  const std::string packed = http::Compress(Text(size));
  return Repeat(state,
                [&] { return Expect(http::Decompress(packed, size).value_or("").size() == size); });
}

absl::Status Quotes(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  return Repeat(state, [&] { return Expect(http::QuoteJson(text).size() > size); });
}

absl::Status WithServer(http::Handler handler,
                        absl::FunctionRef<absl::Status(const std::string& url)> use) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("127.0.0.1:0"));
  const std::string url = absl::StrCat("http://", listener.address(), "/");
  return WithService([&] { return http::Serve(listener, handler); }, [&] { return use(url); });
}

// Times `call`, whose reply has a body of `least` bytes or more.
absl::Status Call(benchmark::State& state, http::Handler handler, http::Call call, size_t least) {
  return WithServer(handler, [&](const std::string& url) {
    http::Client client;
    call.url = url;
    return Repeat(state, [&] {
      WEFT_ASSIGN_OR_RETURN(const http::Reply reply, client.Fetch(call));
      return Expect(reply.status == 200 && reply.body.size() >= least);
    });
  });
}

absl::Status Fetches(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  return Call(state, [&](Request&, Response& response) { return response.Send(text); }, {}, size);
}

absl::Status Uploads(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  auto take = [&](Request& request, Response&) {
    return Expect(request.ReadAll().value_or("").size() == size);
  };
  return Call(state, take, {.method = "POST", .body = text}, 0);
}

absl::Status Proxied(benchmark::State& state, size_t size) {
  const std::string text = Text(size);
  return WithServer([&](Request&, Response& response) { return response.Send(text); },
                    [&](const std::string& url) {
                      WEFT_ASSIGN_OR_RETURN(const http::ReverseProxy proxy,
                                            http::ReverseProxy::Create(url));
                      return Call(state, proxy, {}, size);
                    });
}

absl::Status Multiparts(benchmark::State& state, size_t size) {
  std::string body;
  for (int i = 0; i < 3; ++i)
    absl::StrAppend(&body, "--edge\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n",
                    Text(size / 3), "\r\n");
  body += "--edge--\r\n";
  std::string buffer(32 << 10, '\0');
  auto take = [&](Request& request, Response&) {
    http::MultipartReader reader(request);
    size_t all = 0;
    while (reader.Next().value_or(nullptr) != nullptr) {
      while (const size_t more = reader.Read(buffer).value_or(0)) all += more;
    }
    return Expect(all == size);
  };
  return Call(state, take,
              {.method = "POST",
               .headers = {{"Content-Type", "multipart/form-data; boundary=edge"}},
               .body = body},
              0);
}

absl::Status Events(benchmark::State& state, size_t size) {
  constexpr size_t kEvents = 10;
  const std::string text = Text(size);
  auto stream = [&](Request&, Response& response) {
    return http::StreamEvents(response, [&](http::EventStream& events) {
      for (size_t i = 0; i < kEvents; ++i) WEFT_RETURN_IF_ERROR(events.Send({.data = text}));
      return absl::OkStatus();
    });
  };
  return Call(state, stream, {}, kEvents * size);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] const bool kHttpAdded =
    AddFeature("query", Queries) && AddFeature("gzip", Gzips) && AddFeature("gunzip", Gunzips) &&
    AddFeature("quote_json", Quotes) && AddFeature("fetch", Fetches) &&
    AddFeature("upload", Uploads) && AddFeature("reverse_proxy", Proxied) &&
    AddFeature("multipart", Multiparts) && AddFeature("events", Events);

}  // namespace
}  // namespace weft::bench
