#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "core/tensors.h"
#include "runtime/engine_file.h"
#include "support/small_model.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

TEST(Load, ReadsAStreamFromItsPosition) {
  const TemporaryFolder folder;
  const Engine built = build_small_model({.device = "cpu", .opt_level = 0});
  built.save(folder.path() / "m.engine");
  std::stringstream stream;
  stream << "prefix " << std::ifstream(folder.path() / "m.engine", std::ios::binary).rdbuf();
  stream.ignore(7).exceptions(std::ios::failbit | std::ios::eofbit);
  const Tensor x = small_model_input(2);
  EXPECT_TRUE(have_same_bits(load(stream).run({{"x", x.view()}}).at("y"),
                             built.run({{"x", x.view()}}).at("y")));
  for (const auto& unreadable : {folder.path() / "absent", folder.path()}) {
    std::ifstream file(unreadable);
    EXPECT_THROW(load(file), Error);
  }
}

TEST(EngineCache, PassesOverAnEngineTunedBesideOtherLibraries) {
  clear_cache();
  const auto is_built_afresh = [] {
    bool has_imported = false;
    const auto note = [&](std::string_view phase, size_t, size_t) {
      has_imported = has_imported || phase == "importing";
    };
    build_small_model({.device = "cpu", .opt_level = 0, .progress = note});
    return has_imported;
  };
  ASSERT_TRUE(is_built_afresh());
  ASSERT_FALSE(is_built_afresh());

  const std::filesystem::path entry = DiskCache::standard().entries("engines").at(0).path;
  EngineIndex index;
  EngineFile edited = EngineFile::open(File::open(entry), index).restart_in(File::temporary());
  index.plans.at(0).vendor_tactics = "cudnn1_0";
  edited.finish(index);
  edited.copy_to(entry);
  EXPECT_TRUE(is_built_afresh());
  EXPECT_FALSE(is_built_afresh());
}

TEST(Build, StopsWhereverItsProgressHandlerThrows) {
  for (const std::string_view last : {"searching the cache", "importing", "rewriting",
                                      "writing weights", "planning", "packing weights"}) {
    clear_cache();
    const auto stop = [&](std::string_view phase, size_t, size_t) {
      if (phase == last) throw Error("stop");
    };
    EXPECT_THROW(build_small_model({.device = "cpu", .progress = stop}), Error) << last;
    EXPECT_EQ(cache_info().kinds.at("engines").entries, last == "packing weights" ? 1U : 0U);
  }
}

}  // namespace
}  // namespace ingot
