// protoc-gen-weft. For each NAME.proto it writes NAME.weft.h, with a base class and a client for
// each service. Both are thin: "weft/net/grpc/service.h" and "weft/net/grpc/channel.h" do the work.
//
// This file keeps to C++17, since Bazel does not apply a project's --cxxopt to build tools.

#include <google/protobuf/compiler/code_generator.h>
#include <google/protobuf/compiler/cpp/names.h>
#include <google/protobuf/compiler/plugin.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace weft::grpc {
namespace {

namespace protobuf = google::protobuf;
namespace cpp = protobuf::compiler::cpp;

// C++'s keywords, the macros that every program has, and the names that the classes have already. A
// method with one of these names gets a last "_".
constexpr std::string_view kTaken =
    " BUFSIZ EOF NULL errno linux offsetof stderr stdin stdout unix"
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch channel_ char "
    "char16_t char32_t char8_t class co_await co_return co_yield compl concept const const_cast "
    "consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
    "enum explicit export extern false float for friend goto if inline int long mutable namespace "
    "new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires return service_name short signed sizeof static static_assert "
    "static_cast struct switch template this thread_local throw true try typedef typeid typename "
    "union unsigned using virtual void volatile wchar_t while xor xor_eq ";

// How one kind of method appears in C++.
struct Shape {
  std::string_view result;      // Of the client's method.
  std::string_view parameters;  // Also the client's.
  std::string_view call;
};

// By whether the client streams, and then whether the server does.
constexpr Shape kShapes[2][2] = {
    {{"::absl::StatusOr<$Reply>", "const $Request& request",
      "Unary<$Request, $Reply>($path, request"},
     {"::absl::Status",
      "const $Request& request, ::absl::FunctionRef<::absl::Status(::weft::grpc::Reader<$Reply>&)> "
      "read",
      "ServerStream<$Request, $Reply>($path, request, read"}},
    {{"::absl::StatusOr<$Reply>",
      "::absl::FunctionRef<::absl::Status(::weft::grpc::RequestWriter<$Request>&)> write",
      "ClientStream<$Request, $Reply>($path, write"},
     {"::absl::Status",
      "::absl::FunctionRef<::absl::Status(::weft::grpc::Reader<$Reply>&, "
      "::weft::grpc::RequestWriter<$Request>&)> talk",
      "BidiStream<$Request, $Reply>($path, talk"}}};

template <typename Descriptor>
std::string CommentOf(const Descriptor& item, std::string_view indent) {
  protobuf::SourceLocation place;
  if (!item.GetSourceLocation(&place) || place.leading_comments.empty()) return "";
  std::string comment;
  for (std::string_view line :
       absl::StrSplit(absl::StripSuffix(place.leading_comments, "\n"), '\n')) {
    line = absl::StripTrailingAsciiWhitespace(line.substr(0, line.find('\r')));
    // A last backslash would take the next line into the comment.
    absl::StrAppend(&comment, indent, "//", line, absl::EndsWith(line, "\\") ? ".\n" : "\n");
  }
  return comment;
}

std::string NameInCpp(const protobuf::MethodDescriptor& method) {
  const protobuf::ServiceDescriptor& service = *method.service();
  std::string name(method.name());
  if (name == absl::StrCat(service.name(), "Base") ||
      name == absl::StrCat(service.name(), "Client") ||
      absl::StrContains(kTaken, " " + name + " ")) {
    while (service.FindMethodByName(name) != nullptr) name += "_";
  }
  return name;
}

// Any other method's name may be a macro too, such as EINVAL or DEBUG. This hides such macros from
// `classes`, so that the header always compiles.
std::string WithoutMacros(const protobuf::ServiceDescriptor& service, std::string_view classes) {
  std::string before = "\n";
  std::string after = "\n";
  for (int i = 0; i < service.method_count(); ++i) {
    const std::string name = NameInCpp(*service.method(i));
    if (name == "defined") continue;  // No macro can have this name.
    absl::StrAppend(&before, "#pragma push_macro(\"", name, "\")\n#undef ", name, "\n");
    absl::StrAppend(&after, "#pragma pop_macro(\"", name, "\")\n");
  }
  return absl::StrCat(before, classes, after);
}

std::string Classes(const protobuf::ServiceDescriptor& service) {
  const std::string base = absl::StrCat(service.name(), "Base");
  const std::string client = absl::StrCat(service.name(), "Client");
  std::string additions, handlers, calls;
  for (int i = 0; i < service.method_count(); ++i) {
    const protobuf::MethodDescriptor& method = *service.method(i);
    const std::string name = NameInCpp(method);
    auto fill = [&](std::string_view text) {
      return absl::StrReplaceAll(
          text, {{"$Request", cpp::QualifiedClassName(method.input_type())},
                 {"$Reply", cpp::QualifiedClassName(method.output_type())},
                 {"$path", absl::StrCat("\"/", service.full_name(), "/", method.name(), "\"")}});
    };
    const Shape& shape = kShapes[method.client_streaming()][method.server_streaming()];
    absl::StrAppend(&additions, "    ::weft::grpc::Service::AddMethod(\"", method.name(), "\", &",
                    base, "::", name, ");\n");
    absl::StrAppend(
        &handlers, "\n", CommentOf(method, "  "), "  virtual ::absl::Status ", name,
        "(::weft::grpc::ServerCall&, ",
        fill(method.client_streaming() ? "::weft::grpc::Reader<$Request>&, " : "const $Request&, "),
        fill(method.server_streaming() ? "::weft::grpc::Writer<$Reply>&" : "$Reply&"),
        ") {\n    return ::absl::UnimplementedError(", fill("$path"),
        " \" is not implemented\");\n  }\n");
    absl::StrAppend(
        &calls, "\n", CommentOf(method, "  "), "  ", fill(shape.result), " ", name, "(",
        fill(shape.parameters),
        ", const ::weft::grpc::CallOptions& options = {}) const {\n    return channel_.",
        fill(shape.call), ", options);\n  }\n");
  }
  return absl::StrCat("\n", CommentOf(service, ""), "class ", base,
                      " : public ::weft::grpc::Service {\n public:\n  ", base,
                      "() : ::weft::grpc::Service(\"", service.full_name(), "\") {\n", additions,
                      "  }\n", handlers, "};\n", "\n", CommentOf(service, ""), "class ", client,
                      " {\n public:\n  explicit ", client,
                      "(const ::weft::grpc::Channel& channel) : channel_(channel) {}\n", calls,
                      "\n private:\n  ::weft::grpc::Channel channel_;\n};\n");
}

class Generator final : public protobuf::compiler::CodeGenerator {
 public:
  // Services mean the same in every edition.
  uint64_t GetSupportedFeatures() const override {
    return FEATURE_PROTO3_OPTIONAL | FEATURE_SUPPORTS_EDITIONS;
  }
  protobuf::Edition GetMinimumEdition() const override { return protobuf::EDITION_PROTO2; }
  protobuf::Edition GetMaximumEdition() const override { return protobuf::EDITION_2024; }

  bool Generate(const protobuf::FileDescriptor* file, const std::string&,
                protobuf::compiler::GeneratorContext* context, std::string* error) const override {
    const std::string stem = protobuf::compiler::StripProto(file->name());
    std::string classes;
    for (int i = 0; i < file->service_count(); ++i) {
      for (const std::string_view suffix : {"Base", "Client"}) {
        const std::string name = absl::StrCat(file->service(i)->full_name(), suffix);
        const protobuf::DescriptorPool& pool = *file->pool();
        if (pool.FindFileContainingSymbol(name) == nullptr ||
            pool.FindServiceByName(name) != nullptr)
          continue;
        *error =
            absl::StrCat("the name ", name, " is taken, and is needed for a class of the service");
        return false;
      }
      classes += WithoutMacros(*file->service(i), Classes(*file->service(i)));
    }
    const std::string space(absl::StripPrefix(cpp::Namespace(file), "::"));
    if (!space.empty())
      classes =
          absl::StrCat("\nnamespace ", space, " {\n", classes, "\n}  // namespace ", space, "\n");

    const std::unique_ptr<protobuf::io::ZeroCopyOutputStream> output(
        context->Open(stem + ".weft.h"));
    protobuf::io::CodedOutputStream(output.get())
        .WriteString(absl::StrCat(
            "// Made by protoc-gen-weft from ", absl::CEscape(file->name()),
            ". Do not edit.\n\n#pragma once\n\n#include \"", stem,
            ".pb.h\"\n#include \"weft/net/grpc/channel.h\"\n#include \"weft/net/grpc/service.h\"\n",
            classes));
    return true;
  }
};

}  // namespace
}  // namespace weft::grpc

int main(int argc, char** argv) {
  const weft::grpc::Generator generator;
  return google::protobuf::compiler::PluginMain(argc, argv, &generator);
}
