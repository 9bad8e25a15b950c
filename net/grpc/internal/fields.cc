#include "weft/net/grpc/internal/fields.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/net/http/text.h"
#include "weft/net/http/url.h"

namespace weft::grpc::internal {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

// Other implementations refuse trailers over 8 KiB, and the code would be lost with them.
constexpr size_t kLongestMessage = 2048;
constexpr std::string_view kOwnPayloads = "weft/";

// The numbers of google.rpc.Status's fields, and of google.protobuf.Any's.
constexpr int kCode = 1, kMessage = 2, kDetails = 3;
constexpr int kTypeUrl = 1, kValue = 2;

bool IsName(std::string_view name) {
  auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  return !name.empty() && std::ranges::all_of(name, allowed);
}

bool IsReserved(std::string_view name) {
  // Tracing libraries set these two as metadata.
  if (name.starts_with("grpc-")) return name != "grpc-trace-bin" && name != "grpc-tags-bin";
  for (const std::string_view each :
       {"connection", "content-length", "content-type", "date", "host", "keep-alive",
        "proxy-connection", "te", "transfer-encoding", "upgrade"}) {
    if (name == each) return true;
  }
  return false;
}

std::string Base64(std::string_view bytes) {
  std::string text = absl::Base64Escape(bytes);
  while (text.ends_with('=')) text.pop_back();
  return text;
}

// Whole UTF-8 sequences of it, percent-encoded.
std::string EncodeMessage(std::string_view message) {
  std::string encoded;
  for (size_t i = 0; i < message.size(); ++i) {
    const auto c = static_cast<unsigned char>(message[i]);
    if (encoded.size() >= kLongestMessage + ((c & 0xc0) == 0x80 ? 9 : 0)) return encoded + "...";
    const bool plain = c == ' ' ? i > 0 && i + 1 < message.size() : c > ' ' && c <= '~' && c != '%';
    if (plain) {
      encoded += message[i];
    } else {
      absl::StrAppend(&encoded, "%",
                      absl::AsciiStrToUpper(absl::StrCat(absl::Hex(c, absl::kZeroPad2))));
    }
  }
  return encoded;
}

// Calls `visit(number, bytes)` for each string or message in a serialised message.
template <typename Visit>
void ForEachString(std::string_view serialised, Visit visit) {
  UnknownFieldSet fields;
  if (!fields.ParseFromString(std::string(serialised))) return;
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
      visit(field.number(), field.length_delimited());
  }
}

std::string Serialised(const UnknownFieldSet& fields) {
  std::string bytes;
  fields.SerializeToString(&bytes);
  return bytes;
}

// How many bytes of details can be added to `fields`, along with the encoded `message`.
size_t RoomForDetails(const http::Headers& fields, std::string_view message, size_t limit) {
  constexpr size_t kPerField = 32;
  // For the two fields' names, the note of what was dropped, and those that the server adds.
  constexpr size_t kSlack = 512;
  const size_t used = fields.text().size() + kPerField * fields.size() + message.size() + kSlack;
  const size_t before_base64 = (limit - std::min(limit, used)) / 4 * 3;
  return before_base64 -
         std::min(before_base64, message.size());  // The details repeat the message.
}

// Removes the largest details until the rest fit in `room` bytes, and returns how many it removed.
size_t KeepWhatFits(std::vector<Detail>& details, size_t room) {
  constexpr size_t kFraming = 12;  // Three tags, and their lengths.
  auto size_of = [](const Detail& detail) {
    return detail.key.url.size() + detail.bytes.size() + kFraming;
  };
  std::ranges::stable_sort(details, {}, size_of);
  size_t kept = 0;
  for (; kept < details.size() && size_of(details[kept]) <= room; ++kept)
    room -= size_of(details[kept]);
  const size_t removed = details.size() - kept;
  details.resize(kept);
  std::ranges::sort(details, {}, &Detail::key);
  return removed;
}

}  // namespace

bool IsGrpc(const http::Headers& fields) {
  std::string_view type = fields.Get("content-type").value_or("");
  if (type == kContentType) return true;
  type = absl::StripAsciiWhitespace(type.substr(0, type.find(';')));
  return absl::EqualsIgnoreCase(absl::StripSuffix(type, "+proto"), kContentType);
}

absl::Status EncodeMetadata(const Metadata& metadata, http::Headers& fields) {
  for (const auto [given, value] : metadata) {
    const std::string name = absl::AsciiStrToLower(given);
    auto refuse = [&](std::string_view why) {
      return InvalidInput(absl::StrCat("the metadata \"", EscapeForLog(name), "\" ", why));
    };
    if (!IsName(name)) return refuse("may have only letters, digits and -_. in its name");
    if (IsReserved(name)) return refuse("has a reserved name");
    const bool binary = name.ends_with("-bin");
    if (!binary && !http::IsValid({name, value}))
      return refuse("has a control character, so its name must end in -bin");
    if (binary) {
      fields.Add(name, Base64(value));
    } else {
      fields.Add(name, value);
    }
  }
  return absl::OkStatus();
}

Metadata DecodeMetadata(const http::Headers& fields) {
  Metadata metadata;
  for (const auto [given, value] : fields) {
    const std::string name = absl::AsciiStrToLower(given);
    if (IsReserved(name) || !IsName(name)) continue;
    if (!name.ends_with("-bin")) {
      metadata.Add(name, value);
      continue;
    }
    for (const std::string_view item : absl::StrSplit(value, ',')) {
      // Each item gets a copy of the name, so a long name and many commas could take any amount.
      if (metadata.text().size() > 4 * fields.text().size()) break;
      if (std::string bytes; absl::Base64Unescape(item, &bytes)) metadata.Add(name, bytes);
    }
  }
  return metadata;
}

DetailKey DetailKey::Parse(std::string_view key) {
  const size_t mark = key.rfind('#');
  size_t number = 0;
  if (mark != std::string_view::npos && absl::SimpleAtoi(key.substr(mark + 1), &number))
    return {std::string(key.substr(0, mark)), number};
  return {std::string(key)};
}

std::string DetailKey::ToString() const {
  return number == 1 ? url : absl::StrCat(url, "#", number);
}

std::vector<Detail> DetailsIn(const absl::Status& status) {
  std::vector<Detail> details;
  status.ForEachPayload([&](std::string_view key, const absl::Cord& payload) {
    if (!key.starts_with(kOwnPayloads))
      details.push_back({DetailKey::Parse(key), std::string(payload)});
  });
  std::ranges::sort(details, {}, &Detail::key);
  return details;
}

size_t EncodeStatus(const absl::Status& status, http::Headers& fields, size_t limit) {
  fields.Add("grpc-status", absl::StrCat(static_cast<int>(status.code())));
  if (status.ok()) return 0;
  std::string message = EncodeMessage(status.message());
  std::vector<Detail> details = DetailsIn(status);
  const size_t dropped = KeepWhatFits(details, RoomForDetails(fields, message, limit));
  if (dropped > 0) {
    message =
        EncodeMessage(absl::StrCat("(", dropped, dropped == 1 ? " detail was" : " details were",
                                   " too large to send) ", status.message()));
  }
  if (!message.empty()) fields.Add("grpc-message", message);
  if (details.empty()) return dropped;

  UnknownFieldSet whole;
  whole.AddVarint(kCode, static_cast<int>(status.code()));
  whole.AddLengthDelimited(kMessage, http::PercentDecode(message).value_or(""));
  for (const Detail& detail : details) {
    UnknownFieldSet any;
    any.AddLengthDelimited(kTypeUrl, detail.key.url);
    any.AddLengthDelimited(kValue, detail.bytes);
    whole.AddLengthDelimited(kDetails, Serialised(any));
  }
  fields.Add("grpc-status-details-bin", Base64(Serialised(whole)));
  return dropped;
}

std::optional<absl::Status> DecodeStatus(const http::Headers& fields) {
  const std::optional<std::string_view> digits = fields.Get("grpc-status");
  if (!digits) return std::nullopt;
  if (digits == "0") return absl::OkStatus();
  unsigned code = 0;
  const bool known = absl::SimpleAtoi(*digits, &code) &&
                     code <= static_cast<unsigned>(absl::StatusCode::kUnauthenticated);
  const std::string_view message = fields.Get("grpc-message").value_or("");
  absl::Status status(known ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kUnknown,
                      http::PercentDecode(message).value_or(std::string(message)));
  std::string whole;
  if (!absl::Base64Unescape(fields.Get("grpc-status-details-bin").value_or(""), &whole))
    return status;
  std::map<std::string, size_t> counts;
  // Setting a payload looks at all the others, so very many would take quadratic time.
  constexpr size_t kMaxDetails = 1024;
  size_t total = 0;
  ForEachString(whole, [&](int number, std::string_view any) {
    if (number != kDetails || ++total > kMaxDetails) return;
    std::string type;
    absl::Cord payload;
    ForEachString(any, [&](int inner, std::string_view bytes) {
      if (inner == kTypeUrl) type = bytes;
      if (inner == kValue) payload = bytes;
    });
    if (type.starts_with(kOwnPayloads)) return;
    status.SetPayload(DetailKey{type, ++counts[type]}.ToString(), std::move(payload));
  });
  return status;
}

absl::Status StatusOfHttp(int status) {
  using enum absl::StatusCode;
  constexpr std::pair<int, absl::StatusCode> kCodes[] = {
      {400, kInternal},      {401, kUnauthenticated}, {403, kPermissionDenied},
      {404, kUnimplemented}, {429, kUnavailable},     {431, kResourceExhausted},
      {502, kUnavailable},   {503, kUnavailable},     {504, kUnavailable}};
  const auto* const known =
      std::ranges::find(kCodes, status, &std::pair<int, absl::StatusCode>::first);
  return {known != std::end(kCodes) ? known->second : kUnknown,
          absl::StrCat("the reply is not gRPC's, but HTTP's ", status, " ",
                       http::ReasonPhrase(status))};
}

}  // namespace weft::grpc::internal
