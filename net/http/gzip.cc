#include "weft/net/http/gzip.h"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/error.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/reader_stream.h"
#include "weft/net/http/middleware.h"

namespace weft::http {
namespace {

constexpr int kGzipFormat = 16 + MAX_WBITS;
constexpr size_t kStep = size_t{64} << 10;

Bytef* BytesOf(std::span<const char> bytes) {
  return reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
}

class Inflater final : public internal::ReaderStream {
 public:
  // For a request, its errors blame the client.
  Inflater(Stream& source, uint64_t max_size, bool is_request)
      : source_(source), max_size_(max_size), is_request_(is_request) {
    if (inflateInit2(&zlib_, kGzipFormat) != Z_OK) error_ = ErrnoStatus(ENOMEM, "gzip");
  }
  ~Inflater() override { inflateEnd(&zlib_); }

 private:
  absl::StatusOr<size_t> DoRead(std::span<char> buffer) override {
    const auto room = static_cast<uInt>(std::min(buffer.size(), kStep));
    zlib_.next_out = BytesOf(buffer);
    zlib_.avail_out = room;
    while (error_.ok() && zlib_.avail_out == room) {
      WEFT_RETURN_IF_ERROR(CheckCancelled());
      if (zlib_.avail_in == 0 && !has_output_) {
        WEFT_ASSIGN_OR_RETURN(zlib_.avail_in, source_.Read(input_));
        zlib_.next_in = BytesOf(input_);
        if (zlib_.avail_in == 0 && at_end_) return 0;
        if (zlib_.avail_in == 0) return Fail(400, "the gzip data is cut short");
      }
      // Several members, one after another, are one stream.
      if (at_end_) inflateReset(&zlib_);
      const int result = inflate(&zlib_, Z_NO_FLUSH);
      at_end_ = result == Z_STREAM_END;
      has_output_ = !at_end_ && zlib_.avail_out == 0;
      if (result != Z_OK && result != Z_BUF_ERROR && !at_end_)
        return Fail(400, absl::StrCat("the gzip data is damaged: ",
                                      zlib_.msg != nullptr ? zlib_.msg : zError(result)));
    }
    WEFT_RETURN_IF_ERROR(error_);
    size_ += room - zlib_.avail_out;
    if (size_ > max_size_)
      return Fail(413, absl::StrCat("the gzip data comes to over ", max_size_, " bytes"));
    return room - zlib_.avail_out;
  }

  absl::Status Fail(int status, std::string_view why) {
    return error_ = is_request_     ? Error(status, why)
                    : status == 413 ? FromDependency(absl::ResourceExhaustedError(why))
                                    : FromDependency(absl::DataLossError(why));
  }

  Stream& source_;
  const uint64_t max_size_;
  const bool is_request_;
  z_stream zlib_{};
  std::vector<char> input_ = std::vector<char>(size_t{16} << 10);
  uint64_t size_ = 0;
  bool at_end_ = true;       // Of a member. No input at all is an empty body.
  bool has_output_ = false;  // zlib may be holding some back.
  absl::Status error_;
};

bool AcceptsGzip(const Headers& request) {
  std::optional<bool> by_name, by_star;
  for (const std::string_view item : request.Tokens("Accept-Encoding")) {
    const std::string_view coding = absl::StripAsciiWhitespace(item.substr(0, item.find(';')));
    double quality = 1;
    const bool wanted =
        !absl::StrContains(item, '=') ||
        (absl::SimpleAtod(item.substr(item.find('=') + 1), &quality) && quality > 0);
    if (absl::EqualsIgnoreCase(coding, "gzip")) by_name = wanted;
    if (coding == "*") by_star = wanted;
  }
  return by_name.value_or(by_star.value_or(false));
}

// Events are left out, since each open stream would hold a quarter of a megabyte.
bool IsCompressible(const Headers& headers) {
  const std::string_view whole = headers.Get("Content-Type").value_or("text/plain");
  const std::string type =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(whole.substr(0, whole.find(';'))));
  const bool text = type.starts_with("text/") || type.ends_with("json") || type.ends_with("xml") ||
                    type.ends_with("javascript") || type == "application/wasm";
  return text && type != "text/event-stream" && !headers.Get("Content-Encoding") &&
         !headers.HasToken("Cache-Control", "no-transform");
}

void AddVary(Headers& reply) {
  if (!reply.HasToken("Vary", "Accept-Encoding")) reply.Add("Vary", "Accept-Encoding");
}

void WeakenETag(Headers& reply) {
  if (const auto tag = reply.Get("ETag"); tag && !tag->starts_with("W/"))
    reply.Set("ETag", absl::StrCat("W/", *tag));
}

// A 304 must have the Vary and ETag of its 200, but seldom says what type or size that had. The
// form in which the client sends the tag back shows whether the 200 was compressed.
void DescribeNotModified(const Headers& request, bool accepts_gzip, Headers& reply) {
  const std::optional<std::string_view> tag = reply.Get("ETag");
  const std::vector<std::string_view> held = request.Tokens("If-None-Match");
  const bool is_strong = tag && !tag->starts_with("W/");
  const bool was_compressed = is_strong && std::ranges::count(held, absl::StrCat("W/", *tag)) > 0;
  const bool was_left_alone = is_strong && accepts_gzip && std::ranges::count(held, *tag) > 0;
  if (!IsCompressible(reply) || (was_left_alone && !was_compressed)) return;
  AddVary(reply);
  if (accepts_gzip) WeakenETag(reply);
}

// zlib clears its tables for each body, so a short one gets small tables.
int BeginDeflating(z_stream& zlib, int level, uint64_t size) {
  const int bits = std::clamp(static_cast<int>(std::bit_width(size)), 10, MAX_WBITS);
  return deflateInit2(&zlib, level, Z_DEFLATED, 16 + bits, bits - 7, Z_DEFAULT_STRATEGY);
}

std::string Deflate(z_stream& zlib, std::string_view bytes, int flush) {
  std::string out;
  do {
    const std::string_view step = bytes.substr(0, kStep);
    bytes.remove_prefix(step.size());
    zlib.next_in = BytesOf(step);
    zlib.avail_in = step.size();
    do {
      const size_t before = out.size();
      zlib.avail_out = step.size() / 2 + 4096;
      out.resize(before + zlib.avail_out);
      zlib.next_out = BytesOf(out) + before;
      deflate(&zlib, bytes.empty() ? flush : Z_NO_FLUSH);
      out.resize(out.size() - zlib.avail_out);
    } while (zlib.avail_out == 0);
    if (!bytes.empty()) CheckCancelled().IgnoreError();  // Only to yield: a fallback is still sent.
  } while (!bytes.empty());
  return out;
}

class Deflater final : public ResponseFilter {
 public:
  Deflater(const GzipOptions& options, const Headers& request)
      : options_(options), request_(request), accepted_(AcceptsGzip(request)) {}
  ~Deflater() override { deflateEnd(&zlib_); }

  absl::Status Begin(std::optional<uint64_t> length) override {
    Headers& headers = response().headers();
    const int status = response().status();
    if (status == 304) DescribeNotModified(request_, accepted_, headers);
    const bool worthwhile = internal::HasBody(status) && status != 206 &&
                            length.value_or(options_.min_size) >= options_.min_size &&
                            IsCompressible(headers);
    // A range is never compressed, but must have the Vary of the whole reply.
    if (worthwhile || (status == 206 && IsCompressible(headers))) AddVary(headers);
    active_ = worthwhile && accepted_;
    if (!active_) return ResponseFilter::Begin(length);

    deflateEnd(&zlib_);
    if (const int result = BeginDeflating(zlib_, options_.level, length.value_or(kStep));
        result != Z_OK) {
      return FromDependency(absl::InternalError(
          absl::StrCat("gzip at level ", options_.level, ": ", zError(result))));
    }
    headers.Add("Content-Encoding", "gzip");
    headers.Remove("Accept-Ranges");
    WeakenETag(headers);
    length_ = length;
    begun_ = finished_ = false;
    // With a length, the body may come in one piece, and then the reply can have a length too.
    return length ? absl::OkStatus() : PassBegin(std::nullopt);
  }

  absl::Status Write(std::string_view bytes) override {
    if (!active_) return ResponseFilter::Write(bytes);
    if (finished_) return absl::OkStatus();
    if (zlib_.total_in + bytes.size() == length_) return Finish(bytes);
    WEFT_RETURN_IF_ERROR(PassBegin(std::nullopt));
    return ResponseFilter::Write(Deflate(zlib_, bytes, Z_SYNC_FLUSH));
  }

  absl::Status End() override {
    if (!active_) return ResponseFilter::End();
    // For HEAD, a handler may declare a length and write nothing.
    WEFT_RETURN_IF_ERROR(PassBegin(std::nullopt));
    return finished_ ? absl::OkStatus() : Finish({});
  }

 private:
  absl::Status Finish(std::string_view last) {
    finished_ = true;
    const std::string compressed = Deflate(zlib_, last, Z_FINISH);
    WEFT_RETURN_IF_ERROR(PassBegin(compressed.size()));
    WEFT_RETURN_IF_ERROR(ResponseFilter::Write(compressed));
    return ResponseFilter::End();
  }

  absl::Status PassBegin(std::optional<uint64_t> length) {
    return std::exchange(begun_, true) ? absl::OkStatus() : ResponseFilter::Begin(length);
  }

  const GzipOptions& options_;
  const Headers& request_;
  const bool accepted_;
  z_stream zlib_{};
  std::optional<uint64_t> length_;
  bool active_ = false;
  bool begun_ = false;
  bool finished_ = false;
};

absl::Status DecompressRequest(Request& request, Response& response, Handler next) {
  const std::string_view coding = request.headers().Get("Content-Encoding").value_or("");
  if (!absl::EqualsIgnoreCase(coding, "gzip") && !absl::EqualsIgnoreCase(coding, "x-gzip"))
    return next(request, response);
  auto open = [](Stream& compressed, uint64_t max_size) {
    return std::make_unique<Inflater>(compressed, max_size, true);
  };
  return WithDecoder(request, response, next, {"gzip", open});
}

}  // namespace

Middleware Gzip(const GzipOptions& options) {
  return [options](Request& request, Response& response, Handler next) {
    Deflater deflater(options, request.headers());
    return WithFilter(
        request, response,
        [next](Request& from, Response& to) { return DecompressRequest(from, to, next); },
        deflater);
  };
}

ContentDecoder GzipDecoder() { return {"gzip", Gunzip}; }

std::unique_ptr<Stream> Gunzip(Stream& compressed, uint64_t max_size) {
  return std::make_unique<Inflater>(compressed, max_size, false);
}

std::string Compress(std::string_view bytes) {
  z_stream zlib{};
  if (BeginDeflating(zlib, GzipOptions().level, bytes.size()) != Z_OK) throw std::bad_alloc();
  const absl::Cleanup end = [&zlib] { deflateEnd(&zlib); };
  return Deflate(zlib, bytes, Z_FINISH);
}

absl::StatusOr<std::string> Decompress(std::string_view compressed, size_t max_size) {
  struct {
    absl::StatusOr<size_t> Read(std::span<char> buffer) {
      const size_t size = rest.copy(buffer.data(), buffer.size());
      rest.remove_prefix(size);
      return size;
    }
    std::string_view rest;
  } source{compressed};
  internal::StreamOf stream(source);
  return Inflater(stream, max_size, false).ReadToEnd(max_size);
}

}  // namespace weft::http
