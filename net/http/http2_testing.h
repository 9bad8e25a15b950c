// For HTTP/2's own tests: a peer that sends whatever frames it is told to.

#ifndef WEFT_NET_HTTP_HTTP2_TESTING_H_
#define WEFT_NET_HTTP_HTTP2_TESTING_H_

#include <nghttp2/nghttp2.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/stream.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/testing.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tcp.h"

namespace weft::http {

struct Frame {
  uint8_t type = 0;
  uint8_t flags = 0;
  uint32_t stream = 0;
  std::string payload;  // Of HEADERS that were received: "name: value\n" for each field.

  uint32_t WordAt(size_t offset) const {
    uint32_t word = 0;
    for (const unsigned char byte : payload.substr(offset, 4)) word = word << 8 | byte;
    return word;
  }
};

inline std::string Word(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

inline std::string Bytes(const Frame& frame) {
  return Word(frame.payload.size()).substr(1) + static_cast<char>(frame.type) +
         static_cast<char>(frame.flags) + Word(frame.stream) + frame.payload;
}

// As literals, each of under 127 bytes.
inline Frame Head(uint32_t stream, const Headers& fields, bool last) {
  Frame frame{NGHTTP2_HEADERS,
              static_cast<uint8_t>(NGHTTP2_FLAG_END_HEADERS | (last ? NGHTTP2_FLAG_END_STREAM : 0)),
              stream};
  for (const auto [name, value] : fields) {
    frame.payload += '\0';
    for (const std::string_view text : {name, value})
      (frame.payload += static_cast<char>(text.size())) += text;
  }
  return frame;
}

inline Frame Ask(uint32_t stream, std::string_view method, std::string_view path,
                 const Headers& more = {}) {
  Headers fields = {{":method", method}, {":scheme", "http"}, {":authority", "h"}, {":path", path}};
  for (const auto [name, value] : more) fields.Add(name, value);
  return Head(stream, fields, method != "POST");
}

class RawPeer {
 public:
  static RawPeer Connect() { return Over(*net::TcpStream::Connect("server:80")); }
  static RawPeer Over(net::SocketStream stream) {
    return {std::move(stream), NGHTTP2_CLIENT_MAGIC};
  }
  static RawPeer Accept(net::TcpListener& listener) {
    RawPeer peer(*listener.Accept(), "");
    EXPECT_EQ(peer.Take(NGHTTP2_CLIENT_MAGIC_LEN), NGHTTP2_CLIENT_MAGIC);
    return peer;
  }

  bool Send(const Frame& frame) { return socket.WriteAll(Bytes(frame)).ok(); }

  // The next frame of that type. Its own type is 255 if the connection ends first.
  Frame Await(uint8_t type) {
    for (;;) {
      const Frame head{.payload = Take(9)};
      if (head.payload.size() < 9) return {255};
      Frame frame{static_cast<uint8_t>(head.payload[3]), static_cast<uint8_t>(head.payload[4]),
                  head.WordAt(5), Take(head.WordAt(0) >> 8)};
      if (frame.type == NGHTTP2_HEADERS) frame.payload = Inflate(frame.payload);
      if (frame.type == NGHTTP2_SETTINGS && frame.flags == 0 && acknowledges_settings)
        Send({NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK});
      if (frame.type == type) return frame;
    }
  }

  net::SocketStream socket;
  bool acknowledges_settings = true;

 private:
  RawPeer(net::SocketStream stream, std::string_view preface) : socket(std::move(stream)) {
    nghttp2_hd_inflater* made = nullptr;
    nghttp2_hd_inflate_new(&made);
    inflater_.reset(made, nghttp2_hd_inflate_del);
    EXPECT_OK(socket.WriteAll(absl::StrCat(preface, Bytes({NGHTTP2_SETTINGS}))));
  }

  std::string Take(size_t size) {
    std::string bytes(size, '\0');
    for (size_t got = 0, more = 0; got < size; got += more) {
      more = socket.Read({bytes.data() + got, size - got}).value_or(0);
      if (more == 0) return bytes.substr(0, got);
    }
    return bytes;
  }

  std::string Inflate(std::string_view block) {
    std::string text;
    for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
      nghttp2_nv field;
      flags = 0;
      block.remove_prefix(nghttp2_hd_inflate_hd2(inflater_.get(), &field, &flags,
                                                 reinterpret_cast<const uint8_t*>(block.data()),
                                                 block.size(), 1));
      if ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0)
        text += std::string(field.name, field.name + field.namelen) + ": " +
                std::string(field.value, field.value + field.valuelen) + "\n";
    }
    nghttp2_hd_inflate_end_headers(inflater_.get());
    return text;
  }

  std::shared_ptr<nghttp2_hd_inflater> inflater_;
};

inline constexpr char kServer[] = "http://server/";

// Simulates `body` with an HTTP/2 client, while the host "server" serves `handler` on two loops.
inline void WithHttp2Server(Handler handler, const ServerOptions& options,
                            absl::FunctionRef<void(Client&, sim::Simulation&)> body,
                            uint64_t seeds = 3) {
  sim::ForSeeds(seeds, [&](sim::Simulation& sim) {
    auto serve = [&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
      return Serve(listener, handler, options);
    };
    sim.AddHost("server", serve, {.loops = 2});
    return sim.Run([&] {
      Client client({.http2 = Http2::kAlways});
      body(client, sim);
      return absl::OkStatus();
    });
  });
}

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_HTTP2_TESTING_H_
