#include <gtest/gtest.h>

#include <fstream>

#include "core/disk_cache.h"
#include "ingot/log.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

TEST(DiskCache, KeepsEntriesByKindAndKey) {
  const TemporaryFolder folder;
  const std::string content("two\nlines\0and a null", 20);
  DiskCache(folder.path()).store("kind", "../a key", "older");
  DiskCache(folder.path()).store("kind", "../a key", content);
  const DiskCache cache(folder.path());
  EXPECT_EQ(cache.find("kind", "../a key"), content);
  EXPECT_FALSE(cache.find("kind", "another key"));
  EXPECT_FALSE(cache.find("another kind", "../a key"));
}

TEST(DiskCache, KeepsNothingWithoutAFolder) {
  DiskCache cache;
  cache.store("kind", "key", "content");
  EXPECT_FALSE(cache.find("kind", "key"));
}

TEST(DiskCache, TakesADamagedEntryForAbsent) {
  const TemporaryFolder folder;
  DiskCache cache(folder.path());
  cache.store("kind", "key", "content");
  const fs::path entry = fs::directory_iterator(folder.path() / "kind")->path();
  for (auto size = fs::file_size(entry); size-- > 0;) {
    fs::resize_file(entry, size);
    ASSERT_FALSE(cache.find("kind", "key")) << size << " bytes";
  }
}

TEST(DiskCache, WarnsOnceOfAFolderThatCannotBeWritten) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "file") << "in the way";
  std::vector<std::string> messages;
  set_log_handler([&](LogLevel, std::string_view message) { messages.emplace_back(message); });
  DiskCache cache(folder.path() / "file");
  cache.store("kind", "first", "content");
  cache.store("kind", "second", "content");
  set_log_handler({});
  ASSERT_EQ(messages.size(), 1U);
  EXPECT_TRUE(messages[0].starts_with("the cache is not being updated"));
}

}  // namespace
}  // namespace ingot
