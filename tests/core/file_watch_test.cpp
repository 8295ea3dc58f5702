// Files that change while they are mapped.
#include "core/file_watch.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "core/file.h"
#include "core/thread_pool.h"
#include "support/errors.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

class FileWatchTest : public testing::Test {
 protected:
  static constexpr int64_t file_bytes = 1 << 20;

  FileWatchTest() {
    std::ofstream(path_, std::ios::binary) << std::string(file_bytes, 'a');
    fs::last_write_time(path_, written_);
  }

  /// Maps the file, calls `meanwhile`, and then reads it on two threads.
  int64_t count_letters(const std::function<void()>& meanwhile) const {
    return watching_files([&] {
      const SharedBytes file = File::open(path_).map();
      meanwhile();
      std::atomic<int64_t> letters = 0;
      ThreadPool(2).for_each(16, [&](int64_t part, int /*worker*/) {
        letters +=
            std::ranges::count(file.bytes.substr(part * file_bytes / 16, file_bytes / 16), 'a');
      });
      return letters.load();
    });
  }

  bool is_refused(const std::function<void()>& meanwhile) const {
    const std::string message = error_of([&] { count_letters(meanwhile); });
    return message.find("content\": it was changed while it was being read") != std::string::npos;
  }

  void overwrite() const { std::fstream(path_, std::ios::in | std::ios::out) << "b"; }

  TemporaryFolder folder_;
  fs::path path_ = folder_.path() / "content";
  fs::file_time_type written_ = fs::file_time_type::clock::now() - std::chrono::hours(1);
};

TEST_F(FileWatchTest, OverwritingIsAnError) {
  EXPECT_TRUE(is_refused([&] { overwrite(); }));
}

TEST_F(FileWatchTest, ItTakesThePlaceOfErrorsThatTheChangeCauses) {
  EXPECT_TRUE(is_refused([&] {
    overwrite();
    throw Error("it is damaged");
  }));
}

TEST_F(FileWatchTest, RenamingAnotherFileOntoItIsNoChange) {
  const auto replace = [&] {
    AtomicFile other(path_);
    other.append("b");
    other.commit_unsynced();
  };
  EXPECT_EQ(count_letters(replace), file_bytes);
}

// Windows lets no program cut a mapped file short.
#if !defined(_WIN32)
TEST_F(FileWatchTest, CuttingItShortIsAnErrorEvenWithSignalsBlocked) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  EXPECT_TRUE(is_refused([&] { fs::resize_file(path_, 100); }));
  pthread_sigmask(SIG_SETMASK, &before, &all);
  EXPECT_EQ(sigismember(&all, SIGBUS), 1);
}

TEST_F(FileWatchTest, LostPagesCountThoughTheFileIsRestored) {
  const auto read_during_copy = [&] {
    const SharedBytes file = File::open(path_).map();
    fs::resize_file(path_, 0);
    EXPECT_EQ(file.bytes.back(), 0);
    fs::resize_file(path_, file_bytes);
    fs::last_write_time(path_, written_);
  };
  EXPECT_TRUE(is_refused(read_during_copy));
}

std::atomic<int> bus_errors_seen;
void count_bus_error(int /*number*/) { ++bus_errors_seen; }

TEST_F(FileWatchTest, TheProgramKeepsItsHandlerAndItsSignals) {
  bus_errors_seen = 0;
  const auto before = std::signal(SIGBUS, count_bus_error);
  EXPECT_TRUE(is_refused([&] {
    EXPECT_EQ(std::raise(SIGBUS), 0);
    fs::resize_file(path_, 0);
  }));
  EXPECT_EQ(bus_errors_seen, 1);
  EXPECT_EQ(std::signal(SIGBUS, before), &count_bus_error);
}

TEST_F(FileWatchTest, AHandlerThatIsInstalledMeanwhileStays) {
  count_letters([] { static_cast<void>(std::signal(SIGBUS, count_bus_error)); });
  EXPECT_EQ(std::signal(SIGBUS, SIG_DFL), &count_bus_error);
}
#endif

}  // namespace
}  // namespace ingot
