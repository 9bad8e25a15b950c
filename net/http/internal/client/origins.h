// A client's pools, one for each scheme, host and port that it calls.
//
// Threads: any.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_ORIGINS_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_ORIGINS_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "weft/net/http/client_options.h"
#include "weft/net/http/url.h"
#include "weft/net/pool/group.h"
#include "weft/net/pool/pool.h"

namespace weft::http::internal {

class Origins {
 public:
  explicit Origins(ClientOptions options);
  ~Origins() { group_->Close(); }

  const ClientOptions& options() const;
  // Its connections are each an Http1Client, or one that StartHttp2 made.
  std::shared_ptr<net::pool::Pool> PoolFor(const Url& url);

 private:
  class Dialler;

  void ForgetUnused();

  const std::shared_ptr<Dialler> dialler_;  // The pools' daemons may outlast the client.
  const std::shared_ptr<net::pool::Group> group_;
  std::mutex mutex_;  // Guards the rest.
  std::unordered_map<std::string, std::shared_ptr<net::pool::Pool>> pools_;
  size_t forget_at_ = 0;  // How many pools there are when ForgetUnused is next called.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_ORIGINS_H_
