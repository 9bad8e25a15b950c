// Who may use a file that ReplaceFile or CopyFile has written, and what a killed one leaves.

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/unique_fd.h"
#include "weft/threadpool/file_steps.h"
#include "weft/threadpool/kernel_file_system.h"

namespace weft::blocking {
namespace {

constexpr char kAccessAcl[] = "system.posix_acl_access";

// The owner and one other user may read and write. The owning group may not, though the mode says
// 0660, as that shows the mask.
std::string SharedWithOneUser() {
  struct Entry {
    uint16_t tag;
    uint16_t permissions;
    uint32_t id = UINT32_MAX;
  };
  const Entry entries[] = {{0x01, 6}, {0x02, 6, getuid()}, {0x04, 0}, {0x10, 6}, {0x20, 0}};
  return std::string("\x02\0\0\0", 4) +
         std::string(reinterpret_cast<const char*>(entries), sizeof entries);
}

std::string Attribute(const std::string& path, const char* name) {
  std::string value(256, '\0');
  value.resize(std::max<ssize_t>(getxattr(path.c_str(), name, value.data(), value.size()), 0));
  return value;
}

bool Set(const std::string& path, const char* name, const std::string& value) {
  return setxattr(path.c_str(), name, value.data(), value.size(), 0) == 0;
}

class ReplaceTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!Set(shared_, kAccessAcl, SharedWithOneUser()) || !Set(shared_, "user.origin", "kept"))
      GTEST_SKIP() << "the file system has no ACLs or no attributes";
  }

  std::string Make(const std::string& name, mode_t mode) const {
    const std::string path = directory_.Write(name, name);
    EXPECT_EQ(chmod(path.c_str(), mode), 0);
    return path;
  }
  mode_t Mode(const std::string& path) { return files_.Stat(path, Symlinks::kFollow)->permissions; }
  void ExpectShared(const std::string& path) {
    EXPECT_EQ(Attribute(path, kAccessAcl), SharedWithOneUser()) << path;
    EXPECT_EQ(Attribute(path, "user.origin"), "kept") << path;
    EXPECT_EQ(Mode(path), 0660U) << path;
  }

  FileSystem& files_ = FileSystem::Kernel();
  const testing::TempDirectory directory_;
  const std::string shared_ = directory_.Write("shared", "old");
};

TEST_F(ReplaceTest, AReplacedFileKeepsItsAclAndAttributes) {
  EXPECT_EQ(ReplaceFile(files_, shared_, "new"), 0);
  ExpectShared(shared_);
  EXPECT_EQ(CopyFile(files_, Make("plain", 0755), shared_), 0);
  ExpectShared(shared_);
}

TEST_F(ReplaceTest, ACopyHasTheAclAndAttributesOfItsSource) {
  const mode_t previous = umask(0);
  for (const std::string& copy : {directory_ / "new", Make("existing", 0600)}) {
    EXPECT_EQ(CopyFile(files_, shared_, copy), 0);
    ExpectShared(copy);
  }
  umask(previous);
}

TEST_F(ReplaceTest, ACopyGivesTheSourcesGroupRightsToNoOtherGroup) {
  const std::string target = Make("target", 0600);
  if (chown(target.c_str(), -1, getegid() + 1) != 0) GTEST_SKIP() << "this user has one group";
  EXPECT_EQ(CopyFile(files_, Make("source", 0750), target), 0);
  EXPECT_EQ(Mode(target), 0700U);
}

TEST_F(ReplaceTest, TheDirectorysDefaultAclDoesNotCreepIn) {
  const std::string path = Make("private", 0640);
  ASSERT_TRUE(Set(directory_.path(), "system.posix_acl_default", SharedWithOneUser()));
  EXPECT_EQ(ReplaceFile(files_, path, "new"), 0);
  EXPECT_EQ(Attribute(path, kAccessAcl), "");
  EXPECT_EQ(Mode(path), 0640U);
}

TEST_F(ReplaceTest, ACopyThatCannotHaveTheAclDoesNotGiveItsMaskToTheGroup) {
  struct NoAttributes : KernelFileSystem {
    int SetAttribute(FileHandle, const std::string&, std::optional<std::string_view>) override {
      return ENOTSUP;
    }
  } disk;
  EXPECT_EQ(CopyFile(disk, shared_, directory_ / "copy"), 0);
  EXPECT_EQ(Mode(directory_ / "copy"), 0600U);
}

TEST_F(ReplaceTest, ACopyTakesItsSourcesModeButRespectsAReadOnlyTarget) {
  const std::string source = Make("source", 0600), locked = Make("locked", 0444);
  ASSERT_TRUE(Set(source, "user.origin", "kept"));
  ASSERT_EQ(chmod(source.c_str(), 0500), 0);
  std::thread([&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    const __user_cap_data_struct none[2]{};
    ASSERT_EQ(syscall(SYS_capset, &header, none), 0);  // Or root could write to anything.
    EXPECT_EQ(CopyFile(files_, source, locked), EACCES);
    EXPECT_EQ(directory_.Read("locked"), "locked");
    for (const std::string& copy : {Make("plain", 0644), directory_ / "new"}) {
      EXPECT_EQ(CopyFile(files_, source, copy), 0);
      EXPECT_EQ(Mode(copy), 0500U);
      EXPECT_EQ(Attribute(copy, "user.origin"), "kept");
    }
  }).join();
}

TEST_F(ReplaceTest, AProcessThatIsKilledMidwayLeavesNothing) {
  const UniqueFd unnamed(open(directory_.path().c_str(), O_TMPFILE | O_RDWR, 0600));
  if (!unnamed) GTEST_SKIP() << "the file system has no O_TMPFILE";
  struct Fatal : KernelFileSystem {
    int Sync(FileHandle, SyncMode) override { return raise(SIGKILL); }
  } disk;
  GTEST_FLAG_SET(death_test_style, "fast");  // The child must use this directory.
  EXPECT_EXIT(ReplaceFile(disk, shared_, "new"), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EXIT(CopyFile(disk, shared_, directory_ / "copy"), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(files_.ListDirectory(directory_.path())->size(), 1U);
  EXPECT_EQ(directory_.Read("shared"), "old");
}

TEST(ReplaceOwnerTest, IsKeptByAProcessThatMayOnlyChangeOwners) {
  const testing::TempDirectory directory;
  const std::string path = directory.Write("file", "old");
  if (chmod(path.c_str(), 0644) != 0 || chown(path.c_str(), 1234, 1234) != 0)
    GTEST_SKIP() << "this user cannot give a file away";
  std::thread([&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct only_chown[2] = {
        {.effective = 1U << CAP_CHOWN, .permitted = 1U << CAP_CHOWN}};
    ASSERT_EQ(syscall(SYS_capset, &header, only_chown), 0);  // For this thread alone.
    EXPECT_EQ(ReplaceFile(FileSystem::Kernel(), path, "new"), 0);
  }).join();
  EXPECT_EQ(directory.Read("file"), "new");
  EXPECT_EQ(FileSystem::Kernel().Stat(path, Symlinks::kFollow)->user, 1234U);
}

}  // namespace
}  // namespace weft::blocking
