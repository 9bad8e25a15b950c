#include "weft/loop/operation.h"

namespace weft {

const char* IoRequest::name() const {
  switch (kind) {
    case Kind::kReap:
      return "process";
    case Kind::kRead:
    case Kind::kReadable:
    case Kind::kReceive:
    case Kind::kReceiveBatch:
    case Kind::kReadFile:
      return "read";
    case Kind::kAccept:
      return "accept";
    case Kind::kWrite:
    case Kind::kWriteVector:
    case Kind::kSend:
    case Kind::kSendBatch:
    case Kind::kWriteFile:
      return "write";
    case Kind::kSyncFile:
    case Kind::kSyncFileData:
      return "sync";
    case Kind::kConnect:
      return "connect";
    case Kind::kPoll:
      return "poll";
    case Kind::kClose:
      break;
  }
  return "close";
}

}  // namespace weft
