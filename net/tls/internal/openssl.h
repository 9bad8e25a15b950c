// Ownership, errors and names for the TLS library. Weft keeps to the calls that OpenSSL 3 and
// BoringSSL share, where it can.

#ifndef WEFT_NET_TLS_INTERNAL_OPENSSL_H_
#define WEFT_NET_TLS_INTERNAL_OPENSSL_H_

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/pkcs7.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace weft::tls::internal {

struct Free {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(EVP_PKEY_CTX* context) const { EVP_PKEY_CTX_free(context); }
  void operator()(GENERAL_NAMES* names) const { GENERAL_NAMES_free(names); }
  void operator()(PKCS12* archive) const { PKCS12_free(archive); }
  void operator()(PKCS7* bundle) const { PKCS7_free(bundle); }
  void operator()(SSL* ssl) const { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(SSL_SESSION* session) const { SSL_SESSION_free(session); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(X509_EXTENSION* extension) const { X509_EXTENSION_free(extension); }
  void operator()(X509_NAME* name) const { X509_NAME_free(name); }
  void operator()(X509_SIG* encrypted_key) const { X509_SIG_free(encrypted_key); }
};

template <typename T>
using Owned = std::unique_ptr<T, Free>;

// The library's errors are queued for each thread, which all of a loop's fibers share. So the queue
// is cleared before a call and emptied after it, with no wait in between.
inline std::string TakeError() {
  const auto error = ERR_peek_error();
  ERR_clear_error();
  if (ERR_GET_LIB(error) == ERR_LIB_SYS)
    return std::generic_category().message(ERR_GET_REASON(error));
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "unknown error";
}

// What was written to a memory BIO.
inline std::string_view Contents(BIO* bio) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio, &data);
  return {data, static_cast<size_t>(size)};
}

// As in "CN=billing,O=Example".
inline std::string SubjectOf(X509* certificate) {
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
  return std::string(Contents(text.get()));
}

// `types` are among GEN_DNS, GEN_URI and GEN_IPADD. An address is given as its raw bytes.
inline std::vector<std::string> AlternativeNames(X509* certificate,
                                                 std::initializer_list<int> types) {
  const Owned<GENERAL_NAMES> all(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> names;
  for (int i = 0; all && i < static_cast<int>(sk_GENERAL_NAME_num(all.get())); ++i) {
    const GENERAL_NAME* const name = sk_GENERAL_NAME_value(all.get(), i);
    if (std::ranges::count(types, name->type) == 0) continue;
    names.emplace_back(reinterpret_cast<const char*>(ASN1_STRING_get0_data(name->d.ia5)),
                       ASN1_STRING_length(name->d.ia5));
  }
  return names;
}

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_OPENSSL_H_
