#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/retry.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/grpc/details.h"
#include "weft/net/grpc/testing.h"
#include "weft/net/http/client.h"
#include "weft/net/http/error.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/reverse_proxy.h"
#include "weft/net/http/trace.h"

namespace weft::grpc {
namespace {

using CallsTest = SimulatedTest;
using sim::Simulation;

TEST_F(CallsTest, EachKindCarriesMessagesOfAnySize) {
  for (const bool compress : {false, true}) {
    options_.compress = compress;
    server_.Intercept(
        [compress](ServerCall& call, auto next) { return call.set_compress(compress), next(); });
    Run(
        [&](const NotesClient& client, Simulation&) {
          for (const size_t size : {0, 1, 1016, 1017, 70'000, 1 << 20}) {
            const std::string text = testing::Pattern(size);
            ReplyInfo info;
            EXPECT_TRUE(client.Say(NoteOf(text), {.reply = &info})->text() == text) << size;
            EXPECT_EQ(info.was_compressed, compress);
            int count = 0;
            EXPECT_OK(client.List(NoteOf(text, 3), [&](Reader<Note>& notes) {
              while (const std::optional<Note> note = *notes.Read())
                EXPECT_TRUE(note->text() == text && note->count() == count++);
              return absl::OkStatus();
            }));
            EXPECT_EQ(count, 3);
            auto twice = [&](RequestWriter<Note>& notes) {
              return notes.Write(NoteOf(text)).IgnoreError(),
                     notes.Write(NoteOf("!"), {.may_compress = false});
            };
            EXPECT_TRUE(client.Join(twice)->text() == text + "!");
            EXPECT_OK(client.Chat([&](Reader<Note>& replies, RequestWriter<Note>& requests) {
              WEFT_RETURN_IF_ERROR(requests.Write(NoteOf(text)));
              EXPECT_TRUE((*replies.Read())->text() == text);
              WEFT_RETURN_IF_ERROR(requests.Close());
              EXPECT_FALSE(*replies.Read());
              return absl::OkStatus();
            }));
          }
        },
        1);
  }
}

TEST_F(CallsTest, ALargeMessageLeavesNothingInTheNext) {
  notes_.say = [](ServerCall&, const Note& request, Note& reply) {
    EXPECT_EQ(reply.ByteSizeLong(), 0);
    return reply.MergeFrom(request), absl::OkStatus();
  };
  Run([](const NotesClient& client, Simulation&) {
    EXPECT_EQ(client.Say(NoteOf(std::string(100'000, 'x'), 7))->count(), 7);
    EXPECT_EQ(client.Say({})->ByteSizeLong(), 0);
  });
}

TEST_F(CallsTest, AStatusArrivesWithItsMessageAndDetails) {
  absl::Status sent = absl::FailedPreconditionError(" 100% \t\n☺ ");
  sent.SetPayload("type.googleapis.com/weft.test.Note",
                  absl::Cord(NoteOf("why").SerializeAsString()));
  notes_.say = [&](ServerCall&, const Note& request, Note&) {
    return request.text().empty() ? sent : absl::AbortedError(request.text());
  };
  notes_.list = [&](ServerCall&, const Note&, Writer<Note>& replies) {
    return replies.Write({}).IgnoreError(), sent;
  };
  Run([&](const NotesClient& client, Simulation&) {
    EXPECT_EQ(client.Say({}).status(), sent);
    EXPECT_EQ(client.Say(NoteOf(std::string(100'000, 'x'))).status(),
              absl::AbortedError(std::string(2048, 'x') + "..."));
    // Even if the caller takes the failure for the end.
    EXPECT_EQ(client.List({},
                          [](Reader<Note>& notes) {
                            for (Note note; notes.Read(note).value_or(false);) {
                            }
                            return absl::OkStatus();
                          }),
              sent);
    EXPECT_EQ(client.delete__({}).status(),
              absl::UnimplementedError("/weft.test.Notes/delete is not implemented"));
    EXPECT_EQ((Channel::Create("server:80")->Unary<Note, Note>("/no.Such/Method", {}).status()),
              absl::UnimplementedError("there is no method /no.Such/Method"));
    EXPECT_THAT(reported_, ElementsAre());
  });
}

TEST_F(CallsTest, TheServersOwnTroubleIsLoggedAndNotShown) {
  notes_.say = [](ServerCall& call, const Note& request, Note&) -> absl::Status {
    if (request.count() == 1) throw std::runtime_error("secret");
    if (request.count() == 2) return ErrnoStatus(ENOENT, "open", "/secret");
    if (request.count() == 3)
      return call.trailing_metadata().Add("grpc-secret", "x"), absl::OkStatus();
    return ErrnoStatus(ECONNREFUSED, "connect", "secret:1");
  };
  Run([&](const NotesClient& client, Simulation&) {
    for (const int count : {1, 2, 3})
      EXPECT_EQ(
          client.Say(NoteOf("", count)).status(),
          absl::InternalError("/weft.test.Notes/Say failed, and its server's log has the cause"));
    EXPECT_EQ(
        client.Say({}).status(),
        absl::UnavailableError("/weft.test.Notes/Say failed, and its server's log has the cause"));
    EXPECT_THAT(reported_,
                ::testing::AllOf(::testing::SizeIs(4), ::testing::Each(HasSubstr("secret"))));
  });
}

TEST_F(CallsTest, NoErrorOfACallThatAMethodMadeIsShown) {
  server_.Add("GET", "/secret",
              [](http::Request&, http::Response& reply) { return reply.Send("long"); });
  notes_.say = [](ServerCall&, const Note& request, Note&) -> absl::Status {
    if (request.count() == 1)
      return http::Client({.max_body_size = 1}).Get("http://server/secret").status();
    if (request.count() == 2)
      return Annotate(FromDependency(absl::AlreadyExistsError("secret")), "saving");
    const Timeout timeout(absl::Seconds(1));
    return NotesClient(*Channel::Create("secret:80")).Say({}, {.wait_for_ready = true}).status();
  };
  Run([&](const NotesClient& client, Simulation&) {
    using enum absl::StatusCode;
    for (const auto& [count, code] :
         {std::pair{1, kResourceExhausted}, {2, kInternal}, {3, kDeadlineExceeded}}) {
      const absl::Status status = client.Say(NoteOf("", count)).status();
      EXPECT_EQ(status.code(), code);
      EXPECT_THAT(status.message(), ::testing::Not(HasSubstr("secret")));
    }
    EXPECT_THAT(reported_,
                ElementsAre(HasSubstr("GET http://server/secret"), HasSubstr("saving: secret"),
                            HasSubstr("gRPC to secret:80: /weft.test.Notes/Say: connect")));
  });
}

TEST_F(CallsTest, AnHttpErrorShowsItsDetailAndLogsItsCause) {
  notes_.say = [](ServerCall&, const Note&, Note&) {
    return http::Error(503, "try later", "secret");
  };
  Run([&](const NotesClient& client, Simulation&) {
    EXPECT_EQ(client.Say({}).status(), absl::UnavailableError("try later"));
    EXPECT_THAT(reported_, ElementsAre(HasSubstr("secret")));
  });
}

TEST_F(CallsTest, ContextOnAWritesErrorDoesNotHideTheServersStatus) {
  notes_.join = [](ServerCall&, Reader<Note>&, Note&) { return absl::AlreadyExistsError("taken"); };
  Run([](const NotesClient& client, Simulation&) {
    auto endless = [](RequestWriter<Note>& notes) -> absl::Status {
      for (;;) WEFT_RETURN_IF_ERROR(Annotate(notes.Write(NoteOf("more")), "sending"));
    };
    EXPECT_EQ(client.Join(endless).status(), absl::AlreadyExistsError("taken"));
  });
}

TEST_F(CallsTest, MethodsThatAreNamedLikeMacrosKeepTheirNamesOnTheWire) {
  Run([](const NotesClient& client, Simulation&) {
    EXPECT_EQ(client.EOF_({}).status().message(), "/weft.test.Notes/EOF is not implemented");
    EXPECT_EQ(client.NULL_({}).status().message(), "/weft.test.Notes/NULL is not implemented");
  });
}

TEST_F(CallsTest, MetadataGoesBothWaysAndStaysText) {
  const std::string bytes("\0\r\n,\xff", 5);
  notes_.say = [](ServerCall& call, const Note& request, Note&) {
    call.reply_metadata() = call.metadata();
    call.trailing_metadata().Add("trace", http::CurrentTrace()->trace_id);
    return request.count() == 0 ? absl::OkStatus() : absl::DataLossError("");
  };
  options_.propagate_trace = true;
  Run([&](const NotesClient& client, Simulation&) {
    const auto trace = http::BindTrace(http::TraceContext::Start());
    for (const int count : {0, 1}) {
      ReplyInfo info;
      EXPECT_EQ(
          client
              .Say(NoteOf("", count),
                   {.metadata = {{"Key", "a"}, {"key", "b"}, {"raw-bin", bytes}}, .reply = &info})
              .ok(),
          count == 0);
      EXPECT_THAT(info.metadata.Tokens("key"), ElementsAre("a", "b"));
      EXPECT_EQ(info.metadata.Get("raw-bin"), bytes);
      EXPECT_EQ(info.trailing_metadata.text(), "trace: " + http::CurrentTrace()->trace_id + "\r\n");
    }
    for (const Metadata& bad : {Metadata{{"key", bytes}}, Metadata{{"grpc-timeout", "1S"}},
                                Metadata{{":path", "/"}}, Metadata{{"", ""}}})
      EXPECT_THAT(client.Say({}, {.metadata = bad}).status().message(), HasSubstr("the metadata"));
    EXPECT_TRUE(absl::IsResourceExhausted(
        client.Say({}, {.metadata = {{"key", std::string(40'000, 'x')}}}).status()));
  });
}

TEST_F(CallsTest, ADeadlineAndACancellationPassDownAChain) {
  std::vector<absl::Duration> left;
  int ended = 0;
  notes_.say = [&](ServerCall&, const Note& request, Note&) {
    left.push_back(TimeLeft());
    const absl::Cleanup count = [&] { ++ended; };
    return request.count() == 0 ? Forever()
                                : NotesClient(*Channel::Create("localhost:80"))
                                      .Say(NoteOf("", request.count() - 1))
                                      .status();
  };
  Run(
      [&](const NotesClient& client, Simulation&) {
        left.clear();
        ended = 0;
        {
          const Timeout timeout(absl::Seconds(2));
          EXPECT_TRUE(absl::IsDeadlineExceeded(client.Say(NoteOf("", 2)).status()));
        }
        EXPECT_OK(Race([&] { return client.Say(NoteOf("", 2)).status(); },
                       [] { return Sleep(absl::Seconds(1)); }));
        EXPECT_OK(Sleep(absl::Milliseconds(20)));
        EXPECT_EQ(ended, 6);
        for (int i = 0; i < 3; ++i) {
          EXPECT_TRUE(left.at(i) > absl::Milliseconds(1900) && left.at(i) <= absl::Seconds(2))
              << left.at(i);
          EXPECT_EQ(left.at(3 + i), absl::InfiniteDuration());
        }
        EXPECT_THAT(reported_, ElementsAre());
      },
      20);
}

TEST_F(CallsTest, AStreamMayBeLeftEarlyAndMayPauseForHours) {
  absl::Status seen;
  notes_.list = [&](ServerCall&, const Note&, Writer<Note>& replies) {
    while ((seen = replies.Write(NoteOf(std::string(1000, 'x')))).ok()) {
    }
    return seen;
  };
  notes_.join = [](ServerCall&, Reader<Note>&, Note& reply) {
    return reply.set_text("enough"), absl::OkStatus();
  };
  Run(
      [&](const NotesClient& client, Simulation&) {
        EXPECT_OK(client.List({}, [](Reader<Note>& notes) { return notes.Read().status(); }));
        EXPECT_OK(Sleep(absl::Seconds(1)));
        EXPECT_TRUE(absl::IsCancelled(seen)) << seen;
        auto endless = [](RequestWriter<Note>& notes) -> absl::Status {
          for (;;) WEFT_RETURN_IF_ERROR(notes.Write(NoteOf("more")));
        };
        EXPECT_EQ(client.Join(endless)->text(), "enough");
        EXPECT_EQ(client.Chat([](auto&, auto&) { return absl::AbortedError("mine"); }),
                  absl::AbortedError("mine"));
        EXPECT_OK(client.Chat([](Reader<Note>& replies, RequestWriter<Note>& requests) {
          {
            const Timeout timeout(absl::Hours(3));
            EXPECT_TRUE(absl::IsDeadlineExceeded(replies.Read().status()));
          }
          WEFT_RETURN_IF_ERROR(requests.Write(NoteOf("awake")));
          EXPECT_EQ((*replies.Read())->text(), "awake");
          // Their echoes are never read.
          for (int i = 0; i < 5; ++i)
            WEFT_RETURN_IF_ERROR(requests.Write(NoteOf(std::string(10'000, 'x'))));
          return absl::OkStatus();
        }));
        EXPECT_THAT(reported_, ElementsAre());
      },
      1);
}

TEST_F(CallsTest, AReadThatTimesOutLosesNothingAndWritersTakeTurns) {
  Run([](const NotesClient& client, Simulation&) {
    EXPECT_OK(client.Chat([](Reader<Note>& replies, RequestWriter<Note>& requests) {
      const std::string text = testing::Pattern(50'000);
      auto write = [&] {
        return ForEach(std::views::iota(0, 12), {.all_loops = true},
                       [&](int) { return requests.Write(NoteOf(text)); });
      };
      return All(write, [&] {
        for (int count = 0; count < 12;) {
          const Timeout timeout(absl::Microseconds(300));
          if (Note note; replies.Read(note).value_or(false))
            EXPECT_TRUE(++count > 0 && note.text() == text);
        }
      });
    }));
  });
}

TEST_F(CallsTest, NoCallSucceedsWithPartOfAStream) {
  notes_.list = [](ServerCall&, const Note& request, Writer<Note>& replies) {
    for (int i = 0; i < 3; ++i) WEFT_RETURN_IF_ERROR(replies.Write({}));
    return request.count() == 0 ? Forever() : absl::OkStatus();
  };
  notes_.join = [](ServerCall&, Reader<Note>&, Note&) {
    return absl::CancelledError("order 7 was cancelled");
  };
  notes_.chat = [](ServerCall&, Reader<Note>&, Writer<Note>& replies) { return replies.Write({}); };
  Run([](const NotesClient& client, Simulation&) {
    auto endless = [](RequestWriter<Note>& notes) -> absl::Status {
      for (;;) WEFT_RETURN_IF_ERROR(notes.Write({}));
    };
    EXPECT_TRUE(absl::IsFailedPrecondition(
        client.Chat([&](Reader<Note>&, RequestWriter<Note>& notes) { return endless(notes); })));
    absl::Status inner;
    auto relay = [&](RequestWriter<Note>& out) {
      return inner = client.List(NoteOf("", 1), [&](Reader<Note>&) {
        return Sleep(absl::Seconds(1)).IgnoreError(), endless(out);
      });
    };
    EXPECT_EQ(client.Join(relay).status(), absl::CancelledError("order 7 was cancelled"));
    EXPECT_FALSE(inner.ok());
    const Timeout timeout(absl::Seconds(1));
    EXPECT_TRUE(absl::IsDeadlineExceeded(client.List({}, [](Reader<Note>& notes) {
      for (Note note; notes.Read(note).value_or(false);) {
      }
      return absl::OkStatus();
    })));
  });
}

TEST_F(CallsTest, RepliesAreNotLostToAWriterThatFindsTheCallEnded) {
  absl::Status ending;
  notes_.chat = [&](ServerCall&, Reader<Note>&, Writer<Note>& replies) {
    for (int i = 0; i < 5; ++i) WEFT_RETURN_IF_ERROR(replies.Write({}));
    return ending;
  };
  notes_.join = [](ServerCall&, Reader<Note>&, Note&) { return absl::AbortedError("early"); };
  Run([&](const NotesClient& client, Simulation&) {
    for (const absl::Status& status : {absl::OkStatus(), absl::AbortedError("")}) {
      for (const bool beside : {false, true}) {
        ending = status;
        int count = 0;
        EXPECT_EQ(client.Chat([&](Reader<Note>& replies, RequestWriter<Note>& requests) {
          auto write = [&] {
            for (int i = 0; beside || i < 50; ++i) {
              WEFT_RETURN_IF_ERROR(requests.Write({}));
              WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(1)));
            }
            return absl::OkStatus();
          };
          auto read = [&] {
            for (Note note; replies.Read(note).value_or(false); ++count)
              Sleep(absl::Seconds(5)).IgnoreError();
            return absl::OkStatus();
          };
          return beside ? All(write, read) : write().ok() ? read() : absl::UnknownError("");
        }),
                  status);
        EXPECT_EQ(count, 5);
      }
    }
    EXPECT_EQ(client.Join([](RequestWriter<Note>&) { return Forever(); }).status(),
              absl::AbortedError("early"));
  });
}

TEST_F(CallsTest, WritesAfterTheEndNeverHideTheServersStatus) {
  absl::Status ending;
  notes_.chat = [&](ServerCall&, Reader<Note>&, Writer<Note>& replies) {
    WEFT_RETURN_IF_ERROR(replies.Write({}));
    return ending;
  };
  auto chat = [](const NotesClient& client, int writes, bool reads_first) {
    const Timeout timeout(absl::Milliseconds(200));
    return client.Chat([&](Reader<Note>& replies, RequestWriter<Note>& requests) -> absl::Status {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(100)));
      Note note;
      if (reads_first) WEFT_RETURN_IF_ERROR(replies.Read(note).status());
      for (int i = 0; i < writes; ++i) WEFT_RETURN_IF_ERROR(requests.Write({}));
      return replies.Read(note).status();
    });
  };
  Run(
      [&](const NotesClient& client, Simulation&) {
        ending = absl::PermissionDeniedError("no");
        for (const int writes : {1000, 2000, INT_MAX}) {
          for (const bool reads_first : {false, true})
            EXPECT_EQ(chat(client, writes, reads_first), ending) << writes;
        }
        ending = absl::OkStatus();
        EXPECT_OK(chat(client, 5000, false));
      },
      1);
}

TEST_F(CallsTest, ACallThatIsCancelledAsItsReplyComesIsNotTakenForLost) {
  Run([](const NotesClient& client, Simulation&) {
    for (int i = 0; i < 100; ++i) {
      const CancelHandle rest;
      EXPECT_OK(ForEach(std::views::iota(0, 8), {}, [&](int) {
        const CancelOn block(rest);
        const absl::Status status = client.Say(NoteOf(std::string(i * 1000, 'x'))).status();
        EXPECT_TRUE(status.ok() || absl::IsCancelled(status)) << status;
        rest.Cancel();
      }));
    }
  });
}

TEST_F(CallsTest, DetailsOfOneTypeAllArriveInOrder) {
  notes_.say = [](ServerCall&, const Note&, Note&) {
    absl::Status status = absl::InvalidArgumentError("bad fields");
    for (int i = 0; i < 12; ++i) AddDetail(status, NoteOf("", i));
    return status;
  };
  Run([](const NotesClient& client, Simulation&) {
    const absl::Status status = client.Say({}).status();
    const std::vector<Note> details = DetailsOf<Note>(status);
    ASSERT_EQ(details.size(), 12);
    for (int i = 0; i < 12; ++i) EXPECT_EQ(details[i].count(), i);
    EXPECT_TRUE(status.GetPayload("type.googleapis.com/weft.test.Note"));
  });
}

TEST_F(CallsTest, DetailsAreKeptToWhatTheClientTakes) {
  notes_.say = [](ServerCall&, const Note& request, Note&) {
    absl::Status status = absl::InvalidArgumentError(std::string(3000, '%'));
    AddDetail(status, NoteOf(std::string(request.count(), 'x')));
    AddDetail(status, NoteOf("small"));
    return status;
  };
  Run(
      [](const NotesClient& client, Simulation&) {
        auto details = [](const NotesClient& from, int size, const CallOptions& options = {}) {
          const absl::Status status = from.Say(NoteOf("", size), options).status();
          EXPECT_TRUE(absl::IsInvalidArgument(status)) << size;
          return DetailsOf<Note>(status).size();
        };
        const NotesClient strict(*Channel::Create("server:80", {.max_metadata_size = 8192}));
        for (int size = 0; size < 10'000; size += 97) EXPECT_GE(details(strict, size), 1);
        EXPECT_EQ(details(strict, 1000), 2);
        EXPECT_EQ(details(client, 24'000), 2);
        EXPECT_EQ(details(client, 24'000, {.metadata = {{"via", "2 proxy"}}}), 1);
      },
      1);
}

TEST_F(CallsTest, RepliesToAClientThatStopsReadingCountAgainstTheMemoryBudget) {
  serving_.serve.memory_budget = 8 << 20;
  int waiting = 0;
  int most = 0;
  notes_.list = [&](ServerCall&, const Note& request, Writer<Note>& replies) {
    if (request.count() > 0) WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(request.count())));
    most = std::max(most, ++waiting);
    const absl::Cleanup leave = [&] { --waiting; };
    return replies.Write(NoteOf(std::string(1 << 20, 'x')));
  };
  notes_.say = [](ServerCall&, const Note&, Note& reply) {
    reply.set_text(std::string(200'000, 'x'));
    return Sleep(absl::Milliseconds(100));
  };
  Run(
      [&](const NotesClient& client, Simulation&) {
        // These are all made at one moment, faster than any client could take them.
        int answered = 0;
        EXPECT_OK(ForEach(std::views::iota(0, 100), {.limit = 100}, [&](int) {
          const absl::Status status = client.Say({}).status();
          if (status.ok()) ++answered;
          EXPECT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << status;
        }));
        EXPECT_GE(answered, 30);
        for (const int pause : {0, 100}) {
          int refused = 0;
          EXPECT_OK(ForEach(std::views::iota(0, 40), {.limit = 40}, [&](int) {
            const absl::Status status = client.List(NoteOf("", pause), [](Reader<Note>& notes) {
              WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(5)));
              return notes.Read().status();
            });
            if (status.ok()) return;
            ++refused;
            EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
            EXPECT_THAT(status.message(), HasSubstr("overloaded"));
          }));
          EXPECT_GE(refused, 30);
        }
        EXPECT_LE(most, 9);
      },
      1);
}

TEST_F(CallsTest, RequestsCountAsLargeAsTheyAreOnceParsed) {
  using google::protobuf::ListValue;
  struct Lists : Service {
    Lists() : Service("Lists") { AddMethod("Hold", &Lists::Hold); }
    absl::Status Hold(ServerCall&, const ListValue& request, Note&) {
      EXPECT_EQ(request.values_size(), 20'000);
      held += request.SpaceUsedLong();
      return Sleep(absl::Seconds(5));
    }
    size_t held = 0;
  } lists;
  server_.AddService(lists);
  serving_.serve.memory_budget = 4 << 20;
  ListValue request;
  for (int i = 0; i < 20'000; ++i) request.add_values();
  Run(
      [&](const NotesClient&, Simulation&) {
        const Channel channel = *Channel::Create("server:80");
        int refused = 0;
        EXPECT_OK(ForEach(std::views::iota(0, 12), {}, [&](int) {
          const absl::Status status =
              channel.Unary<ListValue, Note>("/Lists/Hold", request).status();
          if (absl::IsResourceExhausted(status)) ++refused;
        }));
        EXPECT_GE(refused, 4);
        EXPECT_GT(lists.held, 2 << 20);
        EXPECT_LT(lists.held, 5 << 20);
      },
      1);
}

TEST_F(CallsTest, AnOversizedHeaderEitherWayHarmsNoOtherCall) {
  notes_.say = [](ServerCall& call, const Note& request, Note&) {
    const std::string large(200'000, '~');
    absl::Status status = absl::AbortedError("why");
    if (request.count() == 1) status.SetPayload("type.googleapis.com/a.B", absl::Cord(large));
    if (request.count() == 2) call.reply_metadata().Add("large", large);
    if (request.count() == 3)
      call.reply_metadata().Add("small", ""), call.trailing_metadata().Add("large", large);
    return status;
  };
  Run([&](const NotesClient& client, Simulation&) {
    EXPECT_OK(client.Chat([&](Reader<Note>&, RequestWriter<Note>&) {
      EXPECT_EQ(client.Say(NoteOf("", 1)).status(),
                absl::AbortedError("(1 detail was too large to send) why"));
      for (const int count : {2, 3})
        EXPECT_TRUE(absl::IsInternal(client.Say(NoteOf("", count)).status()));
      EXPECT_TRUE(absl::IsResourceExhausted(
          client.Say({}, {.metadata = {{"large", std::string(70'000, '~')}}}).status()));
      return absl::OkStatus();
    }));
    EXPECT_EQ(reported_.size(), 3);
  });
}

TEST_F(CallsTest, RequestsCountAgainstTheMemoryBudgetOnceDecompressed) {
  serving_.serve.memory_budget = 3 << 20;
  options_.compress = true;
  int held = 0;
  notes_.say = [&](ServerCall&, const Note&, Note&) { return ++held, Sleep(absl::Seconds(5)); };
  Run(
      [&](const NotesClient& client, Simulation&) {
        held = 0;
        const Note large = NoteOf(std::string(1'000'000, 'x'));
        int refused = 0;
        EXPECT_OK(ForEach(std::views::iota(0, 10), {}, [&](int) {
          refused += absl::IsResourceExhausted(client.Say(large).status());
        }));
        EXPECT_TRUE(held >= 2 && held <= 4 && held + refused == 10) << held << " " << refused;
      },
      1);
}

TEST_F(CallsTest, InterceptorsWrapCallsInOrder) {
  std::string order;
  int failures = 0;
  server_.Intercept([&](ServerCall& call, auto next) {
    order += "c";
    return call.metadata().Get("token") == "good" ? next()
                                                  : absl::UnauthenticatedError(call.method());
  });
  server_.Intercept([&](ServerCall& call, auto next) {
    WEFT_RETURN_IF_ERROR(next());
    call.reply_metadata().Add("after", "yes");
    return failures-- > 0 ? absl::UnavailableError("not yet") : absl::OkStatus();
  });
  options_.interceptors = {[&](ClientCall&, auto next) { return order += "a", Retry({}, next); },
                           [&](ClientCall& call, auto next) {
                             return order += "b", call.options.metadata.Set("token", "good"),
                                    next();
                           }};
  Run([&](const NotesClient& client, Simulation&) {
    order.clear();
    failures = 1;
    ReplyInfo info;
    EXPECT_EQ(client.Say(NoteOf("x"), {.reply = &info})->text(), "x");
    EXPECT_EQ(order + std::string(*info.metadata.Get("after")), "abcbcyes");
    EXPECT_EQ(NotesClient(*Channel::Create("server:80")).Say({}).status(),
              absl::UnauthenticatedError("/weft.test.Notes/Say"));
  });
}

TEST_F(CallsTest, AReverseProxyCarriesThem) {
  Run([](const NotesClient&, Simulation& sim) {
    sim.AddHost("proxy", [] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
      return http::Serve(listener,
                         *http::ReverseProxy::Create("http://server",
                                                     {.client = {.http2 = http::Http2::kAlways}}));
    });
    const NotesClient client(*Channel::Create("proxy:80", {.wait_for_ready = true}));
    EXPECT_EQ(client.Say(NoteOf("x"))->text(), "x");
    EXPECT_TRUE(absl::IsUnimplemented(client.delete__({}).status()));
    EXPECT_OK(client.Chat([](Reader<Note>& replies, RequestWriter<Note>& requests) {
      for (const char* text : {"one", "two"}) {
        WEFT_RETURN_IF_ERROR(requests.Write(NoteOf(text)));
        EXPECT_EQ((*replies.Read())->text(), text);
      }
      return absl::OkStatus();
    }));
  });
}

TEST_F(CallsTest, PlainHttpSharesThePort) {
  server_.Add("GET", "/metrics", http::SendMetrics);
  Run([](const NotesClient& client, Simulation&) {
    EXPECT_OK(client.Say({}));
    http::Client plain;
    EXPECT_THAT(plain.Get("http://server/metrics")->body,
                HasSubstr(R"(weft_grpc_calls_total{method="/weft.test.Notes/Say",code="OK"})"));
    EXPECT_EQ(plain.Get("http://server/other")->status, 404);
    EXPECT_EQ(plain.Fetch({.method = "POST", .url = "http://server/weft.test.Notes/Say"})->status,
              415);
  });
}

}  // namespace
}  // namespace weft::grpc
