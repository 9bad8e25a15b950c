#include "gtest/gtest.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/run_in_fiber.h"

WEFT_TEST(Fibers, PassAValue) {
  weft::Channel<int> channel;
  auto receive = [&] { EXPECT_EQ(*channel.Receive(), 7); };
  EXPECT_TRUE(weft::All(receive, [&] { return channel.Send(7); }).ok());
}
