/* A plugin on the bare C interface. The tests compile variants of it, chosen by these macros. */
#include <ingot/plugin_abi.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef NAME
#define NAME "Shift"
#endif
#ifndef VERSION
#define VERSION "1"
#endif
#ifndef FIELD
#define FIELD {"amount", INGOT_FIELD_FLOAT, 0}
#endif
#ifndef ABI
#define ABI INGOT_PLUGIN_ABI_VERSION
#endif
#ifndef EXTRA
#define EXTRA 0
#endif
#ifndef OUTPUT_TYPE
#define OUTPUT_TYPE x->type
#endif

static int32_t create(const IngotPlugin* self, int32_t count, const IngotField* fields,
                      void** instance, IngotPluginError* error) {
  float* amount = malloc(sizeof *amount);
  *amount = count > 0 ? *(const float*)fields[0].data : 0;
  *instance = amount;
  return 0;
}

static int32_t infer(const void* instance, IngotInference* inference, IngotPluginError* error) {
  const IngotTensor* x = &inference->inputs[0];
  inference->add_output(inference, OUTPUT_TYPE, x->rank, x->shape);
  return 0;
}

static int32_t run(const void* instance, const IngotCall* call, IngotPluginError* error) {
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i) {
    if (x[i] != x[i]) {
      snprintf(error->message, sizeof error->message, "element %d is NaN", (int)i);
      return 1;
    }
    y[i] = x[i] + *(const float*)instance + EXTRA;
  }
  return 0;
}

static const IngotFieldDeclaration fields[] = {FIELD};
static const IngotPlugin plugin = {.abi_version = ABI,
                                   .name = NAME,
                                   .version = VERSION,
                                   .field_count = 1,
                                   .fields = fields,
                                   .create = create,
                                   .destroy = free,
                                   .infer = infer,
                                   .run_cpu = run};

INGOT_PLUGIN_EXPORT const IngotPlugin* const* ingot_plugins(void) {
  static const IngotPlugin* const list[] = {&plugin, NULL};
  return list;
}
