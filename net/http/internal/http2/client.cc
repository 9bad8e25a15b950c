#include "weft/net/http/internal/http2/client.h"

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft::http::internal {

absl::StatusOr<std::shared_ptr<Http2Client>> Http2Client::Start(std::shared_ptr<Stream> socket,
                                                                Http2Settings settings,
                                                                const CancelHandle& closer,
                                                                std::function<void()> on_change) {
  // A client chooses how many streams it has, so it can afford more for each.
  settings.window = 256 << 10;
  auto client = std::make_shared<Http2Client>(*socket, settings);
  client->on_change_ = std::move(on_change);
  WEFT_RETURN_IF_ERROR(
      Runtime::Current().SpawnDaemon("HTTP/2 client", [client, socket = std::move(socket), closer] {
        const CancelOn block(closer);
        client->Run(false);
        client->on_change_ = nullptr;
        socket->Close().IgnoreError();
      }));
  while (!client->greeted()) {
    const absl::Status status = client->failure().ok()
                                    ? client->changed_.Wait("an HTTP/2 server's SETTINGS")
                                    : client->failure();
    if (status.ok()) continue;
    client->Fail(status);
    if (IsCancellation(status)) return status;
    return WithErrno(absl::UnavailableError(absl::StrCat("the server did not answer in HTTP/2 (",
                                                         status.message(), ")")),
                     EPROTO);
  }
  return client;
}

void Http2Client::OnChange() {
  changed_.NotifyAll();
  if (on_change_) on_change_();
}

void Http2Request::OnHead() {
  constexpr int kMaxInterimReplies = 16;
  if (message.status < 100 && !message.refusal) message.refusal = {400, "the status is under 100"};
  message.head_done = message.status >= 200 || message.refusal;
  if (message.head_done) return;
  if (++interim_count_ > kMaxInterimReplies) return Reset(Http2Error::kCalm);
  interim.push_back({message.status, std::exchange(message.headers, {})});
}

}  // namespace weft::http::internal
