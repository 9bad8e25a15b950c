#include "weft/threadpool/lookup_request.h"

#include <utility>

#include "absl/strings/match.h"

namespace weft {

struct LookupRequest::Query {
  Work work;
  std::shared_ptr<Resolver> resolver;
  std::string host;
  uint16_t port = 0;
  SocketAddress address;
  Result<std::vector<SocketAddress>> addresses = Errno{0};
  Result<std::string> name = Errno{0};
};

LookupRequest::LookupRequest(Loop& loop, Executor& pool) : loop_(loop), pool_(pool) {}

LookupRequest::~LookupRequest() {
  if (!pending_) return;
  Abandon();
  loop_.Withdraw(finish_);
}

void LookupRequest::Start(std::string_view host, uint16_t port, Callback<int> done) {
  Begin(done);
  // "localhost" may stand for ::1 as well, which only the resolver knows.
  const auto numeric = SocketAddress::FromHost(host, port);
  if (numeric && !absl::EqualsIgnoreCase(host, "localhost")) {
    addresses_ = {*numeric};
    return FinishSoon(0);
  }
  query_->host = host;
  query_->port = port;
  Submit([&query = *query_](const std::stop_token&) {
    query.addresses = query.resolver->Lookup(query.host, query.port);
  });
}

void LookupRequest::StartReverse(const SocketAddress& address, Callback<int> done) {
  Begin(done);
  query_->address = address;
  Submit([&query = *query_](const std::stop_token&) {
    query.name = query.resolver->ReverseLookup(query.address);
  });
}

void LookupRequest::Cancel() {
  if (Abandon()) FinishSoon(ECANCELED);
}

void LookupRequest::Begin(Callback<int> done) {
  WEFT_REQUIRE(!std::exchange(pending_, true), "a look-up request does one thing at a time");
  done_ = done;
  query_ = std::make_unique<Query>();
  query_->resolver = pool_.resolver();
}

void LookupRequest::Submit(Callback<const std::stop_token&> run) {
  pool_.Submit(loop_, query_->work, Lane::kSlow, run, [this](int error) {
    if (error == 0) error = query_->addresses.error();
    if (error == 0) error = query_->name.error();
    if (error == 0 && query_->address.size() == 0) addresses_ = *std::move(query_->addresses);
    if (error == 0 && query_->address.size() != 0) name_ = *std::move(query_->name);
    Finish(error);
  });
}

bool LookupRequest::Abandon() {
  if (query_ == nullptr || !query_->work.pending()) return false;
  Query* const query = query_.release();
  query->work.Abandon([query] { delete query; });
  return true;
}

void LookupRequest::FinishSoon(int error) {
  loop_.Defer(finish_, [this, error] { Finish(error); });
}

void LookupRequest::Finish(int error) {
  query_.reset();
  pending_ = false;
  done_(error);
}

}  // namespace weft
