// Entries in memory, kept safe by a log. Each line of the log is a checksum and an entry.
//
// Threads: fibers of one loop.

#ifndef WEFT_TOOLS_EXAMPLES_KV_TABLE_H_
#define WEFT_TOOLS_EXAMPLES_KV_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "weft/coro/event.h"
#include "weft/coro/file.h"
#include "weft/coro/mutex.h"
#include "weft/tools/examples/kv/bugs.h"
#include "weft/tools/examples/kv/entry.h"

namespace kv {

struct TableOptions {
  std::string directory;
  // The log is written afresh once it has doubled, and grown by this many bytes more.
  size_t slack = size_t{1} << 20;
  Bug bug = Bug::kNone;
};

class Table {
 public:
  explicit Table(TableOptions options) : options_(std::move(options)) {}

  // Makes the directory if need be, locks it, and reads the log.
  absl::Status Open();

  // What Get gives may not be on disk yet, so Commit before telling anyone.
  Entry Get(const std::string& key) const;
  void Put(const Entry& entry);
  // Returns once every Put so far is on disk. Those who wait together share one write and one sync.
  absl::Status Commit();

  // Returns the disk's first error, after which every Commit fails. Only a restart can then tell
  // what the disk holds. Cancelling gives OK.
  absl::Status WaitUntilBroken();

 private:
  void Recover(std::string_view log);
  absl::Status Append();
  absl::Status Rewrite();

  const TableOptions options_;
  const std::string path_ = options_.directory + "/log";
  std::map<std::string, Entry> entries_;
  std::string batch_;  // Lines that are yet to be written.
  uint64_t puts_ = 0;

  weft::Mutex writing_;
  weft::File lock_;
  weft::File log_;
  uint64_t committed_ = 0;
  size_t size_ = 0;
  size_t size_after_rewrite_ = 0;
  absl::Status error_;
  weft::Event broken_;
};

}  // namespace kv

#endif  // WEFT_TOOLS_EXAMPLES_KV_TABLE_H_
