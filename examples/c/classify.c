/* Builds a classifier, runs it on one grey picture, and prints the likeliest class:
 *   cc -std=c99 classify.c -lingot -o classify && ./classify model.onnx */
#include <ingot/ingot_c.h>
#include <stdio.h>
#include <stdlib.h>

static void check(IngotStatus status) {
  if (status == INGOT_OK) return;
  fprintf(stderr, "%s\n", ingot_last_error());
  exit(1);
}

static size_t count_of(const int64_t* shape, size_t rank) {
  size_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= (size_t)shape[axis];
  return count;
}

int main(int count, char** words) {
  if (count != 2) {
    fputs("usage: classify MODEL.onnx\n", stderr);
    return 2;
  }
  IngotEngine* engine;
  IngotContext* context;
  check(ingot_build_file(words[1], NULL, &engine));
  check(ingot_context_create(engine, &context));

  IngotTensorInfo input = {.struct_size = sizeof input};
  check(ingot_engine_input(engine, 0, &input));
  const size_t pixel_count = count_of(input.typical_shape, input.rank);
  float* pixels = malloc(pixel_count * sizeof(float));
  for (size_t i = 0; pixels != NULL && i < pixel_count; ++i) pixels[i] = 0.5F;
  const IngotArray picture = {sizeof picture, INGOT_FLOAT32,       INGOT_HOST,
                              input.rank,     input.typical_shape, pixels};
  check(ingot_context_set_input(context, 0, &picture));

  IngotTensorInfo output = {.struct_size = sizeof output};
  check(ingot_context_output(context, 0, &output));
  const size_t classes = (size_t)output.shape[output.rank - 1];
  const size_t bytes = count_of(output.shape, output.rank) * sizeof(float);
  float* scores = malloc(bytes);
  check(ingot_context_set_output(context, 0, scores, bytes, INGOT_HOST));
  check(ingot_context_run(context));

  size_t best = 0;
  for (size_t i = 1; i < classes; ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  printf("class %zu\n", best);

  ingot_context_destroy(context);
  ingot_engine_destroy(engine);
  free(pixels);
  free(scores);
  return 0;
}
