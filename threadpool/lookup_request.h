// Name look-up with callbacks, on the pool's slow lane.
//
//   lookup_.Start("example.com", 443, [this](int error) { Connect(lookup_.addresses()); });
//
// The callback runs once, on the loop, and never inside the call that started it. It gets 0,
// kNameNotFound, kNameServerFailed, kOverloaded, ECANCELED or another errno.
//
// Threads: its loop's thread.
// Lifetime: a look-up owns its memory, so the request may be destroyed at any time. Its callback
// then never runs. A resolver that hangs holds up neither the loop, the pool's end nor exit.

#ifndef WEFT_THREADPOOL_LOOKUP_REQUEST_H_
#define WEFT_THREADPOOL_LOOKUP_REQUEST_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/loop/address.h"
#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/resolver.h"

namespace weft {

class LookupRequest {
 public:
  LookupRequest(Loop& loop, Executor& pool);
  ~LookupRequest();

  // On success, sets addresses(). A numeric address needs no resolver, and skips the pool.
  void Start(std::string_view host, uint16_t port, Callback<int> done);
  // On success, sets name().
  void StartReverse(const SocketAddress& address, Callback<int> done);
  // Completes with ECANCELED without waiting for the resolver.
  void Cancel();

  bool pending() const { return pending_; }
  std::vector<SocketAddress>& addresses() { return addresses_; }
  std::string& name() { return name_; }

 private:
  struct Query;

  void Begin(Callback<int> done);
  void Submit(Callback<const std::stop_token&> run);
  bool Abandon();
  void FinishSoon(int error);
  void Finish(int error);

  Loop& loop_;
  Executor& pool_;
  bool pending_ = false;
  Callback<int> done_;
  std::unique_ptr<Query> query_;
  Task finish_;
  std::vector<SocketAddress> addresses_;
  std::string name_;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_LOOKUP_REQUEST_H_
