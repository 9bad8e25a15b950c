// Reads the fields of an HTML form.
//
//   WEFT_ASSIGN_OR_RETURN(const weft::http::Values form, weft::http::ReadForm(request));
//   std::string_view name = form.Get("name").value_or("");
//
// For a query, use Values::Parse(request.query()). To stream files, see
// "weft/net/http/multipart.h".
//
// Threads: as Request.

#ifndef WEFT_NET_HTTP_FORM_H_
#define WEFT_NET_HTTP_FORM_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "weft/net/http/request.h"
#include "weft/net/http/url.h"

namespace weft::http {

// From a body that is URL-encoded or multipart/form-data, in which a file's value is its contents.
// Return its errors from the handler: another type of body gives 415, and one with over `max_size`
// bytes or 1,000 fields 413. Cancelling drops what it had read.
absl::StatusOr<Values> ReadForm(Request& request, size_t max_size = size_t{1} << 20);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_FORM_H_
