// Streaming calls that a server refuses unprocessed, while their functions are busy or idle.

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/net/grpc/testing.h"

namespace weft::grpc {
namespace {

using namespace std::string_view_literals;

class RefusalsTest : public SimulatedTest {
 protected:
  // The server's first connections each take requests for a second, and then refuse them all.
  void RunAfter(int refusals, absl::FunctionRef<void(const NotesClient&)> body) {
    constexpr std::string_view kSettings = "\0\0\0\4\0\0\0\0\0"sv;
    constexpr std::string_view kGoAway = "\0\0\x8\7\0\0\0\0\0\0\0\0\0\0\0\0\0"sv;
    auto serve = [&]() -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:80"));
      for (int i = 0; i < refusals; ++i) {
        WEFT_ASSIGN_OR_RETURN(net::TcpStream client, listener.Accept());
        WEFT_RETURN_IF_ERROR(client.WriteAll(kSettings));
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
        WEFT_RETURN_IF_ERROR(client.WriteAll(kGoAway));
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(100)));
      }
      WEFT_RETURN_IF_ERROR(Sleep(pause_after_refusals_));
      return http::Serve(listener, server_, serving_);
    };
    sim::ForSeeds(20, [&](sim::Simulation& sim) {
      sim.AddHost("server", serve);
      return sim.Run([&] {
        const Timeout timeout(absl::Minutes(1));
        body(NotesClient(*Channel::Create("server:80", {.wait_for_ready = true})));
        return BeginWait();
      });
    });
  }

  absl::Duration pause_after_refusals_ = absl::ZeroDuration();
};

TEST_F(RefusalsTest, AReaderAndAWriterThatFillsTheWindowsBothGoOn) {
  RunAfter(2, [](const NotesClient& client) {
    constexpr int kNotes = 100;
    int echoed = 0;
    EXPECT_OK(client.Chat([&](Reader<Note>& replies, RequestWriter<Note>& requests) {
      auto write = [&]() -> absl::Status {
        for (int i = 0; i < kNotes; ++i)
          WEFT_RETURN_IF_ERROR(requests.Write(NoteOf(std::string(50'000, 'x'), i)));
        return requests.Close();
      };
      auto read = [&] {
        for (Note note; replies.Read(note).value_or(false); ++echoed)
          EXPECT_EQ(note.count(), echoed);
      };
      return All(write, read);
    }));
    EXPECT_EQ(echoed, kNotes);
  });
}

TEST_F(RefusalsTest, ReadsThatTimeOutUseUpNoTries) {
  RunAfter(3, [](const NotesClient& client) {
    int notes = 0;
    EXPECT_OK(client.List(NoteOf("x", 3), [&](Reader<Note>& replies) -> absl::Status {
      for (Note note;;) {
        WEFT_RETURN_IF_ERROR(BeginWait());
        const Timeout timeout(absl::Milliseconds(5));
        const absl::StatusOr<bool> more = replies.Read(note);
        if (!more.ok() && timeout.expired()) continue;
        if (!more.value_or(false)) return more.status();
        ++notes;
      }
    }));
    EXPECT_EQ(notes, 3);
  });
}

TEST_F(RefusalsTest, WhatWasWrittenIsSentAgainWhileTheWriterIsIdle) {
  Event* received = nullptr;
  notes_.join = [&](ServerCall&, Reader<Note>& requests, Note& reply) -> absl::Status {
    WEFT_RETURN_IF_ERROR(requests.Read(reply).status());
    received->Set();
    return requests.Read().status();
  };
  RunAfter(2, [&](const NotesClient& client) {
    Event event;
    received = &event;
    const absl::StatusOr<Note> reply = client.Join([&](Writer<Note>& requests) {
      WEFT_RETURN_IF_ERROR(requests.Write(NoteOf("first")));
      return event.Wait();
    });
    ASSERT_OK(reply);
    EXPECT_EQ(reply->text(), "first");
  });
}

TEST_F(RefusalsTest, AnIdleWriterLearnsThatTheCallWasGivenUp) {
  RunAfter(20, [](const NotesClient& client) {
    const absl::Status status = client.Join([](Writer<Note>&) { return Forever(); }).status();
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  });
}

TEST_F(RefusalsTest, AFunctionThatReturnsEndsTheResending) {
  RunAfter(3, [](const NotesClient& client) {
    const Instant start = Now();
    const absl::Duration pause = absl::Milliseconds(1050);
    EXPECT_OK(client.List(NoteOf("x", 3), [&](Reader<Note>&) { return Sleep(pause); }));
    EXPECT_LT(Now() - start, absl::Seconds(2));
  });
}

TEST_F(RefusalsTest, ACallWhoseWriteTimedOutIsNotSentAgain) {
  int begun = 0;
  notes_.chat = [&](ServerCall&, Reader<Note>&, Writer<Note>&) {
    ++begun;
    return absl::OkStatus();
  };
  pause_after_refusals_ = absl::Seconds(2);
  RunAfter(1, [&](const NotesClient& client) {
    const absl::Status status = client.Chat([](Reader<Note>&, RequestWriter<Note>& requests) {
      absl::Status written;
      {
        // The refusal comes while a write waits for the window, and the timeout after that.
        const Timeout timeout(absl::Seconds(2));
        while (written.ok()) written = requests.Write(NoteOf(std::string(20'000, 'x')));
      }
      Sleep(absl::Seconds(5)).IgnoreError();
      return written;
    });
    EXPECT_TRUE(absl::IsDeadlineExceeded(status)) << status;
    EXPECT_EQ(begun, 0);
  });
}

TEST_F(RefusalsTest, AFunctionThatReturnsDuringAResendUsesUpNoTry) {
  pause_after_refusals_ = absl::Seconds(2);
  RunAfter(4, [](const NotesClient& client) {
    const absl::StatusOr<Note> reply = client.Join([](Writer<Note>& requests) {
      WEFT_RETURN_IF_ERROR(requests.Write(NoteOf("first")));
      return Sleep(absl::Milliseconds(5500));
    });
    ASSERT_OK(reply);
    EXPECT_EQ(reply->text(), "first");
  });
}

TEST_F(SimulatedTest, ACallInsideAnotherKeepsItsOwnFailure) {
  notes_.join = [](ServerCall&, Reader<Note>& requests, Note&) -> absl::Status {
    Note first;
    WEFT_RETURN_IF_ERROR(requests.Read(first).status());
    if (first.text() == "outer") return Forever();
    WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
    return absl::NotFoundError("the inner call failed");
  };
  Run([](const NotesClient& client, sim::Simulation&) {
    auto write_both = [&](Writer<Note>& outer) {
      auto write = [&](Writer<Note>& inner) -> absl::Status {
        WEFT_RETURN_IF_ERROR(outer.Write(NoteOf("outer")));
        WEFT_RETURN_IF_ERROR(inner.Write(NoteOf("inner")));
        for (;;) WEFT_RETURN_IF_ERROR(outer.Write(NoteOf(std::string(50'000, 'x'))));
      };
      return client.Join(write).status();
    };
    EXPECT_EQ(client.Join(write_both).status(), absl::NotFoundError("the inner call failed"));
  });
}

}  // namespace
}  // namespace weft::grpc
