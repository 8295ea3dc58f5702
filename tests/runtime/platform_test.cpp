// What differs between operating systems.
#include <gtest/gtest.h>

#include "core/file.h"
#include "ingot/ingot.h"
#include "support/environment.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

TEST(Platform, FilesKeepEveryByte) {
  const TemporaryFolder folder;
  const std::string bytes("a\r\nb\n\x1a\0c", 8);
  AtomicFile file(folder.path() / u8"данные");
  file.append(bytes);
  file.commit();
  EXPECT_EQ(File::open(folder.path() / u8"данные").read(0, 100), bytes);
  EXPECT_TRUE(fs::directory_iterator(folder.path())->path().filename().u8string() == u8"данные");
}

TEST(Platform, TheFileOfALoadedEngineCanBeReplaced) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / u8"模型.engine";
  build_small_model({.device = "cpu", .opt_level = 0}).save(path);
  const Engine loaded = load(path);
  build_small_model({.device = "cpu", .precision = "fp16", .opt_level = 0}).save(path);
  EXPECT_NE(load(path).inspect(), loaded.inspect());
  loaded.save(path);
  EXPECT_EQ(load(path).inspect(), loaded.inspect());
}

TEST(Platform, TheCacheIsInTheUsersOwnFolder) {
  const TemporaryFolder folder;
  const Setting unset("INGOT_CACHE_DIR", "");
#if defined(_WIN32)
  const Setting home("LOCALAPPDATA", folder.path().string());
#else
  const Setting home("XDG_CACHE_HOME", folder.path().string());
#endif
  build_small_model({.device = "cpu", .opt_level = 0});
  EXPECT_FALSE(fs::is_empty(folder.path() / "ingot" / "engines"));
}

TEST(Platform, APluginLibraryLoads) {
  Network network({os::own_folder() / INGOT_TEST_PLUGIN});
  const auto x = network.add_input("x", DataType::float32, {1});
  network.add_output("y", network.add("SoftClip", {x}, {{"limit", 2.0F}}));
  const float huge = 1e6;
  const Outputs outputs =
      build(network, {.device = "cpu"}).run({{"x", {DataType::float32, {1}, &huge}}});
  EXPECT_NEAR(outputs.at("y").data<float>()[0], 2, 1e-3);
}

}  // namespace
}  // namespace ingot
