#include "weft/net/grpc/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "weft/coro/status.h"
#include "weft/net/serve.h"

namespace weft::grpc {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::DescriptorPool;
using google::protobuf::FieldDescriptor;
using google::protobuf::FileDescriptor;

// It comes first, and then all that it imports.
bool AddFile(const FileDescriptor* file,
             ::grpc::reflection::v1::ServerReflectionResponse& response) {
  if (file == nullptr) return false;
  std::vector<const FileDescriptor*> files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    google::protobuf::FileDescriptorProto proto;
    files[next]->CopyTo(&proto);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        proto.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const FileDescriptor* const imported = files[next]->dependency(i);
      if (std::ranges::count(files, imported) == 0) files.push_back(imported);
    }
  }
  return true;
}

}  // namespace

Reflection::Reflection(Server& server) : server_(server) {
  server.AddService(*this).AddServiceAs("grpc.reflection.v1alpha.ServerReflection", *this);
}

bool Reflection::Answer(const Request& request, Response& response) const {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  if (request.has_file_by_filename())
    return AddFile(pool.FindFileByName(request.file_by_filename()), response);
  if (request.has_file_containing_symbol())
    return AddFile(pool.FindFileContainingSymbol(request.file_containing_symbol()), response);
  if (request.has_list_services()) {
    auto& list = *response.mutable_list_services_response();
    for (const std::string& name : server_.service_names()) {
      if (pool.FindServiceByName(name) != nullptr)
        list.add_service()->set_name(name);  // Tools go on to ask about each.
    }
    return true;
  }
  const bool wants_one = request.has_file_containing_extension();
  const Descriptor* const type =
      pool.FindMessageTypeByName(wants_one ? request.file_containing_extension().containing_type()
                                           : request.all_extension_numbers_of_type());
  if (type == nullptr) return false;
  if (wants_one) {
    const FieldDescriptor* const field =
        pool.FindExtensionByNumber(type, request.file_containing_extension().extension_number());
    return field != nullptr && AddFile(field->file(), response);
  }
  std::vector<const FieldDescriptor*> fields;
  pool.FindAllExtensions(type, &fields);
  auto& numbers = *response.mutable_all_extension_numbers_response();
  numbers.set_base_type_name(type->full_name());
  for (const FieldDescriptor* field : fields) numbers.add_extension_number(field->number());
  return true;
}

absl::Status Reflection::ServerReflectionInfo(ServerCall&, Reader<Request>& requests,
                                              Writer<Response>& responses) {
  auto next = [&](Request& request) {
    const net::CancelOnDrain idle;
    return requests.Read(request);
  };
  for (;;) {
    Response response;
    Request& request = *response.mutable_original_request();
    WEFT_ASSIGN_OR_RETURN(const bool more, next(request));
    if (!more) return absl::OkStatus();
    response.set_valid_host(request.host());
    if (!Answer(request, response)) {
      response.mutable_error_response()->set_error_code(
          static_cast<int>(absl::StatusCode::kNotFound));
      response.mutable_error_response()->set_error_message("the server knows of no such thing");
    }
    WEFT_RETURN_IF_ERROR(responses.Write(response));
  }
}

}  // namespace weft::grpc
