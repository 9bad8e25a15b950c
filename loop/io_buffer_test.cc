#include "weft/loop/io_buffer.h"

#include <algorithm>
#include <cstdint>

#include "gtest/gtest.h"

namespace weft {
namespace {

TEST(IoBufferTest, StartsOnACacheLineAndHasAllItsBytes) {
  for (const size_t size : {0, 1, 63, 4096, 1 << 20}) {
    const IoBuffer buffer(size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0U);
    std::ranges::fill(buffer.span(), 'x');
    EXPECT_EQ(static_cast<size_t>(std::ranges::count(buffer.span(), 'x')), size);
  }
}

}  // namespace
}  // namespace weft
