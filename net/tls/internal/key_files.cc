#include "weft/net/tls/internal/key_files.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "weft/coro/log.h"
#include "weft/coro/status.h"

namespace weft::tls::internal {
namespace {

constexpr std::string_view kBegin = "-----BEGIN ";
constexpr std::string_view kDashes = "-----";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kEncryptedKey =
    "has a private key that is encrypted; decrypt it with `openssl pkey`";
constexpr std::string_view kPkcs7 =
    "is PKCS#7; convert it with `openssl pkcs7 -print_certs`, and `-inform der` if it is binary";

absl::Status Refuse(std::string_view what, std::string_view why) {
  ERR_clear_error();
  return InvalidInput(absl::StrCat("TLS: ", what, " ", why));
}

// Decodes the start of `der` with one of the library's d2i functions, and removes what that used.
template <typename T, typename Size>
Owned<T> Decode(T* (*decode)(T**, const unsigned char**, Size), std::string_view& der) {
  const auto* const start = reinterpret_cast<const unsigned char*>(der.data());
  const unsigned char* next = start;
  Owned<T> object(decode(nullptr, &next, static_cast<Size>(der.size())));
  if (object != nullptr) der.remove_prefix(next - start);
  ERR_clear_error();
  return object;
}

struct Found {
  std::vector<Owned<X509>> certificates;
  std::vector<Owned<EVP_PKEY>> keys;
  bool has_revocations = false;
  std::string key_trouble;  // Why a key that is there is of no use.
  std::string other_label;  // Of a PEM block that is neither.
};

struct Block {
  std::string_view label;
  std::string_view body;
  std::string place;  // For errors.
};

size_t FindMarker(std::string_view text) {
  size_t at = text.find("--");
  while (at != text.npos && !text.substr(at).starts_with(kBegin) &&
         !text.substr(at).starts_with("--END "))
    at = text.find("--", at + 1);
  return at;
}

// The library's own reader skips, without a word, a block whose first line is not exactly right.
absl::StatusOr<std::vector<Block>> SplitPem(std::string_view text, std::string_view what) {
  std::vector<Block> blocks;
  size_t line = 1;
  auto skip = [&](size_t size) {
    line += std::ranges::count(text.substr(0, size), '\n');
    text.remove_prefix(std::min(size, text.size()));
  };
  bool disabled = false;  // The last BEGIN was commented out, and its END need not be.
  for (;;) {
    const size_t marker = FindMarker(text);
    if (marker == text.npos) return blocks;
    const std::string_view before = text.substr(0, marker);
    const std::string_view prefix = absl::StripAsciiWhitespace(
        absl::StripPrefix(before.substr(before.rfind('\n') + 1), kByteOrderMark));
    skip(marker);
    const bool begins = text.starts_with(kBegin);
    const bool comment =
        prefix.starts_with('#') || prefix.starts_with(';') || prefix.starts_with("//");
    const bool prose = begins ? !prefix.empty() : absl::StrContains(prefix, ' ');
    if (comment || prose || (disabled && !begins)) {
      if (begins && !comment)
        LogWarning(absl::StrCat("TLS: ", what, " has other text before the BEGIN on line ", line,
                                ", so that block is not used"));
      disabled = begins;
      skip(text.find('\n'));
      continue;
    }
    if (!begins)
      return Refuse(what,
                    absl::StrCat("has an END on line ", line, " with no \"-----BEGIN\" before it"));
    disabled = false;
    skip(kBegin.size());
    Block block{.label = text.substr(0, text.find_first_of("-\r\n"))};
    block.place = absl::StrCat("the ", EscapeForLog(block.label.substr(0, 40)), " on line ", line);
    skip(block.label.size() + kDashes.size());
    const std::string end = absl::StrCat("-----END ", block.label, kDashes);
    block.body = text.substr(0, text.find(kDashes));
    if (!text.substr(block.body.size()).starts_with(end))
      return Refuse(what, absl::StrCat("is cut short: ", block.place, " has no \"",
                                       EscapeForLog(end.substr(0, 60)), "\""));
    skip(block.body.size() + end.size());
    blocks.push_back(std::move(block));
  }
}

absl::Status AddBlock(const Block& block, std::string_view what, Found& found) {
  const std::string_view label = block.label;
  const bool is_key = label.ends_with("PRIVATE KEY");
  if (label == "PKCS7" || label == "PKCS #7 SIGNED DATA") return Refuse(what, kPkcs7);
  if (!is_key && label != "CERTIFICATE" && label != "X509 CERTIFICATE" &&
      label != "TRUSTED CERTIFICATE") {
    found.has_revocations = found.has_revocations || label == "X509 CRL";
    found.other_label = EscapeForLog(label.substr(0, 40));
    return absl::OkStatus();
  }
  if (is_key && (label.starts_with("ENCRYPTED") || absl::StrContains(block.body, "4,ENCRYPTED"))) {
    found.key_trouble = kEncryptedKey;
    return absl::OkStatus();
  }
  std::string base64(block.body);
  std::erase_if(base64, absl::ascii_isspace);
  std::string bytes;
  const bool decoded = absl::Base64Unescape(base64, &bytes);
  std::string_view der = bytes;
  auto damaged = [&] {
    return absl::StrCat("is damaged: cannot read ", block.place,
                        absl::StrContains(base64, "\\n") ? ", which has \\n for its line breaks"
                        : decoded                        ? ""
                                                         : ", which is not Base64");
  };
  if (is_key) {
    if (found.keys.emplace_back(Decode(d2i_AutoPrivateKey, der))) return absl::OkStatus();
    found.keys.pop_back();
    found.key_trouble = label.starts_with("OPENSSH") ? "has a key for SSH, not for TLS" : damaged();
    return absl::OkStatus();
  }
  // This form also keeps what a TRUSTED CERTIFICATE says that it must not be trusted for.
  found.certificates.push_back(Decode(d2i_X509_AUX, der));
  return found.certificates.back() != nullptr ? absl::OkStatus() : Refuse(what, damaged());
}

absl::Status AddPkcs12(PKCS12& archive, std::string_view what, Found& found) {
  EVP_PKEY* key = nullptr;
  X509* leaf = nullptr;
  STACK_OF(X509)* others = nullptr;
  if (PKCS12_parse(&archive, "", &key, &leaf, &others) != 1) {
    return Refuse(what,
                  "is PKCS#12 with a password or an old cipher; convert it with `openssl pkcs12 "
                  "-noenc`, and `-legacy` if that fails");
  }
  if (key != nullptr) found.keys.emplace_back(key);
  if (leaf != nullptr) found.certificates.emplace_back(leaf);
  while (X509* other = others ? sk_X509_shift(others) : nullptr)
    found.certificates.emplace_back(other);
  sk_X509_free(others);
  return absl::OkStatus();
}

// By its first field, the version 3. BoringSSL's d2i_PKCS12 takes anything.
bool IsPkcs12(std::string_view der) { return absl::StrContains(der.substr(0, 9), "\x02\x01\x03"); }

absl::Status AddDer(std::string_view der, std::string_view what, Found& found) {
  while (!der.empty()) {
    if (Owned<X509> certificate = Decode(d2i_X509, der)) {
      found.certificates.push_back(std::move(certificate));
    } else if (const Owned<PKCS12> archive = IsPkcs12(der) ? Decode(d2i_PKCS12, der) : nullptr) {
      WEFT_RETURN_IF_ERROR(AddPkcs12(*archive, what, found));
    } else if (Owned<EVP_PKEY> key = Decode(d2i_AutoPrivateKey, der)) {
      found.keys.push_back(std::move(key));
    } else if (Decode(d2i_X509_SIG, der) != nullptr) {
      found.key_trouble = kEncryptedKey;
    } else if (Decode(d2i_PKCS7, der) != nullptr) {
      return Refuse(what, kPkcs7);
    } else if (!absl::StripAsciiWhitespace(der).empty()) {
      return Refuse(what, "is DER that is damaged, or is neither a certificate nor a private key");
    } else {
      break;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Found> Parse(std::string_view text, std::string_view what) {
  Found found;
  if (text.empty()) return Refuse(what, "is empty");
  // DER begins with a SEQUENCE, whose tag is '0', and soon has a byte that no text has.
  if (text[0] == '0' && text.find_first_of("\x02\x06") < 24) {
    WEFT_RETURN_IF_ERROR(AddDer(text, what, found));
    return found;
  }
  if (absl::StrContains(text, std::string_view("B\0E\0G\0I\0N", 9)))
    return Refuse(what, "is UTF-16 text; save it as UTF-8 or ASCII");
  WEFT_ASSIGN_OR_RETURN(const std::vector<Block> blocks, SplitPem(text, what));
  for (const Block& block : blocks) WEFT_RETURN_IF_ERROR(AddBlock(block, what, found));
  return found;
}

absl::Status Lacks(std::string_view what, std::string_view wanted, const Found& found) {
  const bool has_key = !found.keys.empty() || !found.key_trouble.empty();
  const std::string instead = !found.certificates.empty() ? ", only a certificate"
                              : has_key                   ? ", only a private key"
                              : !found.other_label.empty()
                                  ? ", only a block of type " + found.other_label
                                  : ": it is not PEM, DER or PKCS#12";
  return Refuse(what, absl::StrCat("has no ", wanted, instead));
}

}  // namespace

absl::StatusOr<std::vector<Owned<X509>>> ParseCertificates(std::string_view text,
                                                           std::string_view what) {
  WEFT_ASSIGN_OR_RETURN(Found found, Parse(text, what));
  if (found.certificates.empty()) return Lacks(what, "certificate", found);
  if (found.has_revocations)
    LogWarning(absl::StrCat("TLS: ", what, " has a revocation list, which is not checked"));
  // The library decodes a certificate's extensions on first use, and publishes them in a way that
  // TSan cannot see. So that must happen before loops share it.
  for (const Owned<X509>& certificate : found.certificates)
    X509_get_extension_flags(certificate.get());
  ERR_clear_error();
  return std::move(found.certificates);
}

absl::StatusOr<std::vector<Owned<EVP_PKEY>>> ParseKeys(std::string_view text,
                                                       std::string_view what) {
  WEFT_ASSIGN_OR_RETURN(Found found, Parse(text, what));
  if (!found.keys.empty()) return std::move(found.keys);
  return found.key_trouble.empty() ? Lacks(what, "private key", found)
                                   : Refuse(what, found.key_trouble);
}

}  // namespace weft::tls::internal
