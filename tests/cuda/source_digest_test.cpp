// Stored machine code may be reused only while all that it was compiled from is unchanged.
#include "cuda/device/source_digest.h"

#include <gtest/gtest.h>

namespace ingot::cuda {
namespace {

std::string digest_with(const char* inner, const char* unused = "int unused;") {
  const EmbeddedFile files[] = {{"cuda/outer.cuh", "#include \"cuda/inner.cuh\"\nint outer;"},
                                {"cuda/inner.cuh", inner},
                                {"cuda/unused.cuh", unused}};
  return SourceDigests(files).of("#include \"cuda/outer.cuh\"\n");
}

TEST(SourceDigest, ChangesWithTheCodeOfAFileThatIsIncludedIndirectly) {
  EXPECT_NE(digest_with("int size = 1;"), digest_with("int size = 2;"));
}

TEST(SourceDigest, IgnoresCommentsAndOtherFiles) {
  const std::string plain = digest_with("int size = 1;");
  EXPECT_EQ(digest_with("// The \"size\".\n\n  int size = 1;  // Small.\n"), plain);
  EXPECT_EQ(digest_with("int size = 1;", "int changed;"), plain);
}

TEST(SourceDigest, TakesNoStringForAComment) {
  EXPECT_NE(digest_with("asm(\"// a\\n mov\");"), digest_with("asm(\"// a\\n add\");"));
}

TEST(SourceDigest, EndsOnFilesThatIncludeEachOther) {
  EXPECT_NE(digest_with("#include \"cuda/outer.cuh\""), digest_with(""));
}

}  // namespace
}  // namespace ingot::cuda
