// Ownership and errors for the TLS library. Weft keeps to the calls that OpenSSL 3 and BoringSSL
// share.

#ifndef WEFT_NET_TLS_INTERNAL_OPENSSL_H_
#define WEFT_NET_TLS_INTERNAL_OPENSSL_H_

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace weft::tls::internal {

struct Free {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(EVP_PKEY_CTX* context) const { EVP_PKEY_CTX_free(context); }
  void operator()(GENERAL_NAMES* names) const { GENERAL_NAMES_free(names); }
  void operator()(SSL* ssl) const { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(X509_EXTENSION* extension) const { X509_EXTENSION_free(extension); }
  void operator()(X509_NAME* name) const { X509_NAME_free(name); }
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

}  // namespace weft::tls::internal

#endif  // WEFT_NET_TLS_INTERNAL_OPENSSL_H_
