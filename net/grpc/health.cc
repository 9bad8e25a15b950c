#include "weft/net/grpc/health.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"

namespace weft::grpc {

Health::Health(Server& server) : server_(server) { server.AddService(*this, {.shed_load = false}); }

void Health::Set(std::string_view service, bool serving) {
  const std::lock_guard lock(mutex_);
  serving_.insert_or_assign(std::string(service), serving);
  std::exchange(changed_, std::make_shared<Event>())->Set();
}

std::pair<Health::Response::ServingStatus, std::shared_ptr<Event>> Health::StatusOf(
    const std::string& service) {
  const std::lock_guard lock(mutex_);
  const auto set = serving_.find(service);
  if (set == serving_.end() && !service.empty() &&
      std::ranges::count(server_.service_names(), service) == 0)
    return {Response::SERVICE_UNKNOWN, changed_};
  const bool serving = (set == serving_.end() || set->second) && !net::Draining();
  return {serving ? Response::SERVING : Response::NOT_SERVING, changed_};
}

absl::Status Health::Check(ServerCall&, const Request& request, Response& response) {
  response.set_status(StatusOf(request.service()).first);
  if (response.status() != Response::SERVICE_UNKNOWN) return absl::OkStatus();
  return {absl::StatusCode::kNotFound, absl::StrCat("there is no service ", request.service())};
}

absl::Status Health::Watch(ServerCall&, const Request& request, Writer<Response>& responses) {
  for (Response last;;) {
    const bool draining = net::Draining();
    const auto [status, changed] = StatusOf(request.service());
    if (status != last.status()) {
      last.set_status(status);
      WEFT_RETURN_IF_ERROR(responses.Write(last));
    }
    if (draining) return absl::UnavailableError("the server is shutting down");
    const net::CancelOnDrain idle;
    if (absl::Status waited = changed->Wait(); !waited.ok() && !net::Draining()) return waited;
  }
}

}  // namespace weft::grpc
