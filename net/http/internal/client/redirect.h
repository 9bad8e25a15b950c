// What a redirect makes of a call.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_REDIRECT_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_REDIRECT_H_

#include "weft/net/http/call.h"
#include "weft/net/http/internal/exchange/message.h"
#include "weft/net/http/url.h"

namespace weft::http::internal {

// Whether `reply` sends `call` elsewhere, in a way that can be followed.
bool Redirects(const Call& call, const Message& reply);

// The call to make after a redirect with `status`, from one URL to another. Its `url` is not set.
Call Redirected(Call call, int status, const Url& from, const Url& to);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_REDIRECT_H_
