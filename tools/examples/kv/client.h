// Talks to the store. Each request is one line on a connection of its own, and so is its reply.
//
// Threads: one fiber at a time.

#ifndef WEFT_TOOLS_EXAMPLES_KV_CLIENT_H_
#define WEFT_TOOLS_EXAMPLES_KV_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/coro/fiber.h"

namespace kv {

// The longest request or reply.
inline constexpr size_t kMaxLine = size_t{1} << 20;

// One try, of up to two seconds. Gives the value in the reply.
absl::StatusOr<std::string> Call(const std::string& address,
                                 const std::vector<std::string>& request);

class Client {
 public:
  explicit Client(std::string primary) : primary_(std::move(primary)) {}

  // These try until they succeed, are refused or are cancelled, and give the key's value. An append
  // that was cancelled may or may not have happened. One that succeeded has happened once.
  absl::StatusOr<std::string> Append(const std::string& key, const std::string& text);
  absl::StatusOr<std::string> Get(const std::string& key);

 private:
  absl::StatusOr<std::string> Insist(const std::vector<std::string>& request);

  const std::string primary_;
  const uint64_t id_ = weft::CurrentLoop().host().Random();
  uint64_t requests_ = 0;
};

}  // namespace kv

#endif  // WEFT_TOOLS_EXAMPLES_KV_CLIENT_H_
