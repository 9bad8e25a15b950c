// The cases of gRPC's interop descriptions that need no credentials, as calls and what each must
// give. Weft's client and gRPC C++'s each make them, and write down what they get.

#ifndef WEFT_TOOLS_INTEROP_GRPC_CASES_H_
#define WEFT_TOOLS_INTEROP_GRPC_CASES_H_

#include <string>
#include <string_view>
#include <vector>

#include "weft/tools/interop/grpc_testing.pb.h"

namespace weft::interop {

namespace proto = ::grpc::testing;

inline constexpr char kEchoInitial[] = "x-grpc-test-echo-initial";
inline constexpr char kEchoTrailing[] = "x-grpc-test-echo-trailing-bin";
inline constexpr char kInitialValue[] = "test_initial_metadata_value";
inline constexpr char kTrailingValue[] = "\xab\xab\xab";

enum class Method : char { kEmpty, kUnary, kInput, kOutput, kDuplex, kUnimplemented, kNoService };
enum class Twist : char { kNone, kMetadata, kCancel, kDeadline };

// One request, and one reply that it asks for.
struct Step {
  int size = 0;
  int reply_size = 0;
  bool compress = false;
  bool expect_compressed = false;
  bool reply_compressed = false;
};

struct Case {
  std::string name;
  Method method;
  std::vector<Step> steps;
  // Each reply's size, with "z" if it was compressed, then the code, and then what was echoed.
  std::string outcome;
  Twist twist = Twist::kNone;
  std::string status_message;  // Asks for this with the code Unknown.

  bool compresses() const { return !steps.empty() && steps[0].compress; }

  template <typename Request>
  Request RequestFor(const Step& step) const {
    Request request;
    request.mutable_payload()->set_body(std::string(step.size, '\0'));
    if constexpr (requires { request.expect_compressed(); })
      request.mutable_expect_compressed()->set_value(step.expect_compressed);
    if constexpr (requires { request.response_size(); }) {
      request.set_response_size(step.reply_size);
      request.mutable_response_compressed()->set_value(step.reply_compressed);
    }
    if constexpr (requires { request.response_parameters(); }) {
      for (const Step& each : method == Method::kOutput ? steps : std::vector{step}) {
        if (each.reply_size == 0) continue;
        request.add_response_parameters()->set_size(each.reply_size);
        request.mutable_response_parameters()->rbegin()->mutable_compressed()->set_value(
            each.reply_compressed);
      }
    }
    if constexpr (requires { request.response_status(); }) {
      request.mutable_response_status()->set_code(status_message.empty() ? 0 : 2);
      request.mutable_response_status()->set_message(status_message);
    }
    return request;
  }
};

inline std::string Describe(const proto::Response& reply, bool compressed) {
  const std::string& body = reply.payload().body();
  return std::to_string(body.size()) +
         (body.find_first_not_of('\0') != std::string::npos ? "?" : "") + (compressed ? "z " : " ");
}

inline std::string Describe(int code, std::string_view message, bool echoed) {
  return "code " + std::to_string(code) + (code == 2 ? " " + std::string(message) : "") +
         (echoed ? " echoed" : "");
}

inline proto::Response ResponseOf(int size) {
  proto::Response response;
  response.mutable_payload()->set_body(std::string(size, '\0'));
  return response;
}

inline std::vector<Case> Cases() {
  using enum Method;
  const Step large{271828, 314159};
  const std::vector<Step> four = {{27182, 31415}, {8, 9}, {1828, 2653}, {45904, 58979}};
  const std::string plain = "test status message";
  const std::string special = "\t\ntest with whitespace\r\nand Unicode BMP ☺ and non-BMP 😈\t\n";
  return {
      {"empty_unary", kEmpty, {}, "code 0"},
      {"large_unary", kUnary, {large}, "314159 code 0"},
      {"client_compressed_unary", kUnary, {{271828, 314159, false, true}}, "code 3"},
      {"client_compressed_unary", kUnary, {{271828, 314159, true, true}}, "314159 code 0"},
      {"server_compressed_unary", kUnary, {{271828, 314159, false, false, true}}, "314159z code 0"},
      {"client_streaming", kInput, four, "74922 code 0"},
      {"client_compressed_streaming", kInput, {{27182, 0, false, true}}, "code 3"},
      {"client_compressed_streaming", kInput, {{27182, 0, true, true}, {45904}}, "73086 code 0"},
      {"server_streaming", kOutput, four, "31415 9 2653 58979 code 0"},
      {"server_compressed_streaming",
       kOutput,
       {{0, 31415, false, false, true}, {0, 92653}},
       "31415z 92653 code 0"},
      {"ping_pong", kDuplex, four, "31415 9 2653 58979 code 0"},
      {"empty_stream", kDuplex, {}, "code 0"},
      {"custom_metadata", kUnary, {large}, "314159 code 0 echoed", Twist::kMetadata},
      {"custom_metadata", kDuplex, {large}, "314159 code 0 echoed", Twist::kMetadata},
      {"status_code_and_message", kUnary, {{}}, "code 2 " + plain, Twist::kNone, plain},
      {"status_code_and_message", kDuplex, {{}}, "code 2 " + plain, Twist::kNone, plain},
      {"special_status_message", kUnary, {{}}, "code 2 " + special, Twist::kNone, special},
      {"unimplemented_method", kUnimplemented, {}, "code 12"},
      {"unimplemented_service", kNoService, {}, "code 12"},
      {"cancel_after_begin", kInput, {}, "code 1", Twist::kCancel},
      {"cancel_after_first_response", kDuplex, {four[0]}, "31415 code 1", Twist::kCancel},
      {"timeout_on_sleeping_server", kDuplex, {{27182}}, "code 4", Twist::kDeadline},
  };
}

// What `run` gives for each case.
inline std::string Transcript(auto run) {
  std::string text;
  for (const Case& each : Cases()) text += each.name + ": " + run(each) + "\n";
  for (int i = 0; i < 10; ++i) text += "rpc_soak: " + run(Cases()[1]) + "\n";
  return text;
}

}  // namespace weft::interop

#endif  // WEFT_TOOLS_INTEROP_GRPC_CASES_H_
