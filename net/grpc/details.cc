#include "weft/net/grpc/details.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "weft/net/grpc/internal/fields.h"

namespace weft::grpc {
namespace {

std::string UrlOf(const google::protobuf::MessageLite& message) {
  return absl::StrCat("type.googleapis.com/", message.GetTypeName());
}

}  // namespace

void AddDetail(absl::Status& status, const google::protobuf::MessageLite& detail) {
  const std::string url = UrlOf(detail);
  size_t last = 0;
  status.ForEachPayload([&](std::string_view key, const absl::Cord&) {
    const internal::DetailKey parsed = internal::DetailKey::Parse(key);
    if (parsed.url == url) last = std::max(last, parsed.number);
  });
  status.SetPayload(internal::DetailKey{url, last + 1}.ToString(),
                    absl::Cord(detail.SerializeAsString()));
}

std::vector<std::string> internal::DetailsLike(const absl::Status& status,
                                               const google::protobuf::MessageLite& example) {
  const std::string url = UrlOf(example);
  std::vector<std::string> found;
  for (Detail& detail : DetailsIn(status)) {
    if (detail.key.url == url) found.push_back(std::move(detail.bytes));
  }
  return found;
}

}  // namespace weft::grpc
