// What other servers may send after the handshake, and Weft's own never does.

#include <memory>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/net/tls/certificates.h"
#include "weft/net/tls/context.h"
#include "weft/net/tls/internal/engine.h"

namespace weft::tls {
namespace {

// A client, and a server that the test drives through the library's own calls.
struct OddPeer {
  void Connect() {
    const ClientContext context =
        *ClientContext::Create({.roots = authority.root(), .identity = authority.Issue("caller")});
    auto accept = [&] {
      while (!server->Handshake().value()) Send(Output()), Receive();
      if (SSL_version(server->ssl()) == TLS1_2_VERSION) Send(Output());
    };
    EXPECT_OK(All([&] { client = context.Connect(*pipe.first, "a.test"); }, accept));
  }

  std::string Output() const {
    std::string bytes;
    server->TakeOutput(bytes);
    return bytes;
  }
  void Send(std::string_view bytes) const { EXPECT_OK(pipe.second->WriteAll(bytes)); }
  void Receive() const { EXPECT_GT(server->input().Fill(*pipe.second).value(), 0U); }
  char ServerReads() const {
    char byte = 0;
    while (!server->Read({&byte, 1}).value()) Receive();
    return byte;
  }
  absl::Status ClientReads(char expected) {
    char byte = 0;
    WEFT_RETURN_IF_ERROR(client->Read({&byte, 1}).status());
    EXPECT_EQ(byte, expected);
    return absl::OkStatus();
  }

  const TestAuthority authority;
  const std::unique_ptr<internal::Engine> server = *internal::Engine::Create(
      *internal::Settings::For(ServerOptions{.identities = {authority.Issue("a.test")},
                                             .client_roots = authority.root(),
                                             .resume_sessions = false}),
      std::nullopt);
  const decltype(testing::MemoryStreamPair()) pipe = testing::MemoryStreamPair(1 << 20);
  absl::StatusOr<Stream> client;
};

void LetOthersRun() {
  for (int i = 0; i < 10; ++i) Yield();
}

// BoringSSL cannot play these parts.
#ifndef OPENSSL_IS_BORINGSSL

WEFT_TEST(TlsOddPeer, RenegotiationFailsTheReadAtOnce) {
  OddPeer peer;
  SSL_set_max_proto_version(peer.server->ssl(), TLS1_2_VERSION);
  SSL_clear_options(peer.server->ssl(), SSL_OP_NO_RENEGOTIATION);
  peer.Connect();
  ASSERT_OK(peer.server->Write("x"));
  ASSERT_EQ(SSL_renegotiate(peer.server->ssl()), 1);
  ASSERT_OK(peer.server->Handshake());
  peer.Send(peer.Output());
  EXPECT_OK(peer.ClientReads('x'));
  EXPECT_EQ(peer.ClientReads(0).message(), "TLS with a.test: renegotiation is refused");
}

WEFT_TEST(TlsOddPeer, AWriteOrAHalfCloseWaitsForTheRestOfATicket) {
  for (const int variant : {0, 1, 2, 3}) {
    const bool reading = variant % 2 == 1;
    const bool closing = variant >= 2;
    OddPeer peer;
    SSL_clear_options(peer.server->ssl(), SSL_OP_NO_TICKET);
    SSL_set_num_tickets(peer.server->ssl(), 1);
    SSL_set_max_send_fragment(peer.server->ssl(), 512);
    peer.Connect();
    ASSERT_OK(peer.server->Write("x"));
    const std::string records = peer.Output();
    const size_t first = 5 + 512 + 1 + 16;  // Its header, bytes, type and tag.
    ASSERT_EQ(records.substr(first, 3), "\x17\x03\x03");
    peer.Send(records.substr(0, first));

    auto read = [&] { return peer.ClientReads('x'); };
    auto write = [&] { return closing ? peer.client->CloseWrite() : peer.client->WriteAll("y"); };
    auto finish = [&] { LetOthersRun(), peer.Send(records.substr(first)); };
    EXPECT_OK(Race(read, LetOthersRun));
    EXPECT_OK(reading ? All(read, write, finish) : All(write, read, finish));
    EXPECT_EQ(peer.ServerReads(), closing ? '\0' : 'y');
  }
}

#endif

WEFT_TEST(TlsOddPeer, AnErrorThatOtherCodeLeftOnTheThreadIsNotTheConnections) {
  OddPeer peer;
  peer.Connect();
  ASSERT_OK(peer.server->Write("x"));
  const internal::Owned<BIO> empty(BIO_new(BIO_s_mem()));
  ASSERT_EQ(PEM_read_bio_X509(empty.get(), nullptr, nullptr, nullptr), nullptr);
  ASSERT_NE(ERR_peek_error(), 0U);
  EXPECT_OK(All([&] { return peer.ClientReads('x'); }, [&] { peer.Send(peer.Output()); }));
}

WEFT_TEST(TlsOddPeer, FollowsAKeyUpdate) {
  OddPeer peer;
  peer.Connect();
  ASSERT_EQ(SSL_key_update(peer.server->ssl(), SSL_KEY_UPDATE_REQUESTED), 1);
  ASSERT_OK(peer.server->Write("x"));
  auto send = [&] { LetOthersRun(), peer.Send(peer.Output()); };
  EXPECT_OK(All([&] { return peer.ClientReads('x'); }, send));
  EXPECT_OK(peer.client->WriteAll("y"));
  EXPECT_EQ(peer.ServerReads(), 'y');
}

WEFT_TEST(TlsOddPeer, AClientCanRequireTls13) {
  OddPeer peer;
  SSL_set_max_proto_version(peer.server->ssl(), TLS1_2_VERSION);
  const ClientContext context =
      *ClientContext::Create({.roots = peer.authority.root(), .min_version = Version::kTls13});
  auto refuse = [&] {
    peer.Receive();
    EXPECT_FALSE(peer.server->Handshake().ok());
    peer.Send(peer.Output());
  };
  EXPECT_OK(All([&] { peer.client = context.Connect(*peer.pipe.first, "a.test"); }, refuse));
  EXPECT_EQ(testing::ErrnoIn(peer.client), EPROTO);
}

}  // namespace
}  // namespace weft::tls
