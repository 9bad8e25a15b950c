#include "weft/loop/address.h"

#include <string>

#include "gtest/gtest.h"

namespace weft {
namespace {

std::string Text(const std::optional<SocketAddress>& address) {
  return address ? address->ToString() : "invalid";
}

TEST(SocketAddress, ParsesUsualSpellings) {
  EXPECT_EQ(Text(SocketAddress::Parse("127.0.0.1:80")), "127.0.0.1:80");
  EXPECT_EQ(Text(SocketAddress::Parse("LocalHost:65535")), "127.0.0.1:65535");
  EXPECT_EQ(Text(SocketAddress::Parse("[0:0::0001]:0")), "[::1]:0");
  EXPECT_EQ(Text(SocketAddress::Parse("[fe80::1%lo]:1")), "[fe80::1%1]:1");
  EXPECT_EQ(Text(SocketAddress::Parse("[fe80::1%1]:1")), "[fe80::1%1]:1");
  EXPECT_EQ(Text(SocketAddress::FromHost("::1", 8)), "[::1]:8");
  EXPECT_EQ(SocketAddress::FromHost("[::1]", 8), SocketAddress::FromHost("::1", 8));
  EXPECT_NE(SocketAddress::FromHost("::1", 8), SocketAddress::FromHost("::1", 9));
}

TEST(SocketAddress, RefusesTheRest) {
  for (const char* text : {"", "80", ":80", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536",
                           "127.0.0.1:-1", "127.0.0.1:8x", "127.1:80", "::1:80", "[::1]", "[::1:80",
                           "[127.0.0.1]:80", "[::1%]:80", "example.test:80"}) {
    EXPECT_EQ(Text(SocketAddress::Parse(text)), "invalid") << text;
  }
  EXPECT_FALSE(SocketAddress::FromHost(std::string("127.0.0.1\0x", 11), 80));
}

TEST(SocketAddress, HoldsUnixNames) {
  EXPECT_EQ(Text(SocketAddress::Unix("/run/a.sock")), "/run/a.sock");
  EXPECT_EQ(Text(SocketAddress::Unix("@name")), "@name");
  EXPECT_EQ(Text(SocketAddress::Unix(std::string(107, 'a'))), std::string(107, 'a'));
  EXPECT_FALSE(SocketAddress::Unix(std::string(108, 'a')));
  EXPECT_FALSE(SocketAddress::Unix(""));
}

}  // namespace
}  // namespace weft
