// A body must give the same messages and the same end however it arrives, and whatever waits are
// cancelled. The same bytes are also tried as the fields of a header.

#include <google/protobuf/wrappers.pb.h>

#include <string>
#include <string_view>
#include <vector>

#include "weft/net/grpc/internal/fields.h"
#include "weft/net/grpc/internal/framing.h"
#include "weft/tools/fuzz/fuzz.h"
#include "weft/tools/fuzz/scripted_stream.h"

namespace weft::grpc::internal {
namespace {

constexpr size_t kLimit = 3000;

std::vector<std::string> Messages(std::string_view bytes, size_t piece) {
  fuzz::ScriptedStream stream(bytes, piece);
  size_t reads = 0;
  auto source = [&](std::span<char> buffer) {
    return ++reads % 3 == 0 ? absl::CancelledError("") : stream.Read(buffer);
  };
  MessageReader reader(kLimit, true);
  for (std::vector<std::string> seen;;) {
    google::protobuf::BytesValue message;
    const absl::StatusOr<bool> more = reader.Read(source, {{"grpc-encoding", "gzip"}}, &message);
    if (absl::IsCancelled(more.status())) continue;
    WEFT_FUZZ_CHECK(more.ok() || absl::IsInternal(more.status()) ||
                    absl::IsResourceExhausted(more.status()));
    if (!more.value_or(false)) return seen.push_back(more.status().ToString()), seen;
    WEFT_FUZZ_CHECK(message.value().size() <= kLimit);
    seen.push_back(message.SerializeAsString());
  }
}

void CheckFields(std::string_view text) {
  if (const auto time = ParseTimeout(text))
    WEFT_FUZZ_CHECK(ParseTimeout(FormatTimeout(*time)).has_value());
  http::Headers fields;
  WEFT_FUZZ_CHECK(EncodeMetadata({{"a-bin", text}}, fields).ok());
  WEFT_FUZZ_CHECK(DecodeMetadata(fields).Get("a-bin") == text);
  const absl::Status status = DecodeStatus({{"grpc-status", "5"},
                                            {"grpc-message", text.substr(0, 600)},
                                            {"grpc-status-details-bin", fields[0].value}})
                                  .value_or(absl::OkStatus());
  EncodeStatus(status, fields);
  for (const http::Header field : fields) WEFT_FUZZ_CHECK(http::IsValid(field));
  WEFT_FUZZ_CHECK(!status.ok() && DecodeStatus(fields) == status);
}

}  // namespace
}  // namespace weft::grpc::internal

WEFT_FUZZ(input) {
  namespace internal = weft::grpc::internal;
  const std::string_view bytes = input.Rest();
  internal::CheckFields(bytes);
  weft::fuzz::InFiber([bytes] {
    const std::vector<std::string> whole = internal::Messages(bytes, size_t{1} << 30);
    for (const size_t piece : {1, 13}) WEFT_FUZZ_CHECK(internal::Messages(bytes, piece) == whole);
  });
}
