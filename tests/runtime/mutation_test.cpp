// Damaged engine files. `make mutations` runs many more of them, under AddressSanitizer.
#include <gtest/gtest.h>

#include <random>

#include "core/file.h"
#include "support/damaged_engines.h"
#include "support/fixtures.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

int setting(const char* variable, int fallback) {
  const char* value = std::getenv(variable);
  return value == nullptr ? fallback : std::stoi(value);
}

std::string content_of(const fs::path& path) { return std::string(File::open(path).map().bytes); }

/// The fixtures, which must be planned again, and each with a plan that fits.
std::vector<std::string> intact_engines() {
  const TemporaryFolder folder;
  std::vector<std::string> engines;
  for (const char* name : {"fp32_cpu.engine", "fp16_sm_90.engine"}) {
    const fs::path fixture = fixtures_folder() / "v1" / name;
    add_plan(fixture, {.device = "cpu", .opt_level = 0, .threads = 1}).save(folder.path() / name);
    engines.push_back(content_of(fixture));
    engines.push_back(content_of(folder.path() / name));
  }
  return engines;
}

/// Most changes fall in the graph and the plans, where a byte means more than among the weights,
/// the machine code or the description.
std::string mutated(const std::string& intact, std::mt19937& chance) {
  const size_t index = index_offset(intact);
  const size_t settings = intact.find(
      "\x12\x04"
      "fp",
      index);
  std::string file = intact;
  while (file == intact) {
    const std::pair<size_t, size_t> regions[] = {{0, file.size()},  {0, index},
                                                 {index, settings}, {index, settings},
                                                 {index, settings}, {settings, settings + 400}};
    const auto [begin, end] = regions[chance() % std::size(regions)];
    const auto somewhere = [&, begin = begin, end = end] {
      return begin + chance() % (end - begin);
    };
    const size_t place = somewhere();
    const size_t length = std::min<size_t>(1 + chance() % 8, file.size() - place);
    switch (chance() % 12) {
      case 0: file.resize(place); break;
      case 1: file.erase(place, length); break;
      case 2: file.insert(place, intact.substr(somewhere(), length)); break;
      case 3: file.replace(place, length, intact.substr(somewhere(), length)); break;
      case 4: file.replace(place, length, length, chance() % 2 == 0 ? '\0' : '\xFF'); break;
      case 5: file[place] = static_cast<char>(chance()); break;
      case 6: file[place] = static_cast<char>(chance() % 8); break;
      case 7:
      case 8: ++file[place]; break;
      case 9: --file[place]; break;
      default: file[place] = static_cast<char>(file[place] ^ 1 << chance() % 8);
    }
  }
  return file;
}

/// Whether the engine loads and runs. It may refuse to, but only with an `Error`.
bool runs(const std::string& file) {
  try {
    const Engine engine = load_on_cpu(file);
    return run_on_ones(engine).size() == engine.outputs().size();
  } catch (const Error&) {
    return false;
  }
}

class MutatedEngine : public testing::Test {
 protected:
  MutatedEngine() {
    set_log_handler([](LogLevel, std::string_view) {});
    engines_ = intact_engines();
  }
  ~MutatedEngine() override { set_log_handler({}); }

  std::string mutation(int seed) const {
    // Printed ahead, because a crash would leave no other trace of it.
    if (std::getenv("INGOT_MUTATION_TRACE") != nullptr) std::cerr << "seed " << seed << '\n';
    std::mt19937 chance(seed);
    return mutated(engines_[chance() % engines_.size()], chance);
  }

  std::vector<std::string> engines_;
  int first_ = setting("INGOT_FIRST_MUTATION", 0);
  int half_ = setting("INGOT_MUTATIONS", 600) / 2;
};

TEST_F(MutatedEngine, IsRefusedByItsHeaderOrChecksum) {
  for (int seed = first_; seed < first_ + half_; ++seed) {
    try {
      load_on_cpu(mutation(seed));
      ADD_FAILURE() << "seed " << seed << " was loaded";
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("the data is not a usable engine: it"))
          << "seed " << seed << ": " << error.what();
    }
  }
}

TEST_F(MutatedEngine, WithItsChecksumRepairedRunsOrIsRefused) {
  for (const std::string& intact : engines_) ASSERT_TRUE(runs(intact));
  int ran = 0;
  for (int seed = first_ + half_; seed < first_ + 2 * half_; ++seed) {
    std::string file = mutation(seed);
    repair_header(file);
    EXPECT_NO_THROW(ran += runs(file) ? 1 : 0) << "seed " << seed;
  }
  std::cout << ran << " of " << half_ << " ran\n";
  // Otherwise the repair or the damage has failed, and nothing was tested.
  EXPECT_GT(ran, half_ / 20);
  EXPECT_LT(ran, half_);
}

}  // namespace
}  // namespace ingot
