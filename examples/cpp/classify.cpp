// Builds the demo's model, and runs it on a blank image with the scores going into a buffer of
// ours:
//   classify examples/demo/fashion.onnx
#include <ingot/ingot.h>

#include <array>
#include <iostream>

int main(int count, char** words) try {
  if (count != 2) {
    std::cerr << "usage: classify fashion.onnx\n";
    return 2;
  }
  ingot::BuildOptions options;
  options.opt_level = 0;
  ingot::Context context = ingot::build(words[1], options).create_context();

  const std::vector<float> pixels(28 * 28);
  std::array<float, 10> scores{};
  context.set_inputs({{"image", {ingot::DataType::float32, {1, 1, 28, 28}, pixels.data()}}});
  context.set_outputs({{"logits", {scores.data(), sizeof(scores)}}});
  context.enqueue();
  context.synchronize();
  for (const float score : scores) std::cout << score << '\n';
} catch (const ingot::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
