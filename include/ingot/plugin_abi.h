/* The binary interface between Ingot and a plugin. It is plain C, so the two may come from
 * different compilers. ingot/plugin.h wraps it for C++, and docs/plugins.md explains it.
 *
 * A plugin's function returns 0, or else describes its failure in `error` and returns 1. Nothing
 * may throw through it. What Ingot passes to a function is valid until that function returns. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only add members to the ends of IngotPlugin, IngotInference and IngotCall. */
#define INGOT_PLUGIN_ABI_VERSION 1

typedef struct IngotPluginError {
  char message[1024];
} IngotPluginError;

enum IngotFieldType {
  INGOT_FIELD_INT = 1,    /* one int64_t */
  INGOT_FIELD_FLOAT = 2,  /* one float */
  INGOT_FIELD_STRING = 3, /* `count` bytes, and then a zero */
  INGOT_FIELD_INTS = 4,
  INGOT_FIELD_FLOATS = 5
};

typedef struct IngotFieldDeclaration {
  const char* name;
  int32_t type;
  int32_t is_optional;
} IngotFieldDeclaration;

/* A field's value, which Ingot has checked against the declaration. */
typedef struct IngotField {
  const char* name;
  int32_t type;
  int64_t count;
  const void* data;
} IngotField;

/* A dense row-major array. Element types are numbered as in ONNX; 0 marks an absent input. */
typedef struct IngotTensor {
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  /* Null in `infer` and `workspace_bytes`. */
  void* data;
} IngotTensor;

enum IngotSizeOperation {
  INGOT_SIZE_ADD = 1,
  INGOT_SIZE_SUBTRACT = 2,
  INGOT_SIZE_MULTIPLY = 3,
  INGOT_SIZE_FLOOR_DIVIDE = 4,
  INGOT_SIZE_MIN = 5,
  INGOT_SIZE_MAX = 6
};

/* What a shape rule works with. Here a size of 0 or more is that number, and a negative one is a
 * handle to a formula. If a call is invalid, Ingot fails the build once the rule has returned. */
typedef struct IngotInference IngotInference;
struct IngotInference {
  void* host;
  int32_t input_count;
  const IngotTensor* inputs;

  int64_t (*combine)(IngotInference* self, int32_t operation, int64_t left, int64_t right);
  /* Checked now if both are numbers, and otherwise for each new input shape. */
  void (*require_equal)(IngotInference* self, int64_t left, int64_t right, const char* message);
  /* A size that only the kernel finds out. It may be an output's size, but no part of a formula.
   * The kernel gets that output with the size `most`, and one more output at the end: an int64
   * list in which it writes the true sizes, in the order of these calls. */
  int64_t (*found_size)(IngotInference* self, int64_t most);
  void (*add_output)(IngotInference* self, int32_t type, int32_t rank, const int64_t* shape);
};

typedef struct IngotLaunch {
  /* One of the plugin's `cuda_kernels`. */
  const char* kernel;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes;
  /* The address of each argument. */
  void** arguments;
} IngotLaunch;

/* One run of a kernel. On a GPU, the tensors' data and the workspace are in its memory. */
typedef struct IngotCall IngotCall;
struct IngotCall {
  void* host;
  int32_t input_count;
  int32_t output_count;
  const IngotTensor* inputs;
  const IngotTensor* outputs;
  /* Aligned to 64 bytes. Its content does not last between runs. */
  void* workspace;
  /* The GPU's number, or -1 on the CPU. */
  int32_t gpu;
  /* The cudaStream_t on which all of a GPU's work must be queued. */
  void* stream;

  /* CPU only. Calls `body` for each task below `count`, on the engine's threads. */
  void (*parallel_for)(const IngotCall* self, int64_t count, void (*body)(void* data, int64_t task),
                       void* data);
  /* GPU only. If it fails, Ingot fails the run once the plugin has returned. */
  void (*launch)(const IngotCall* self, const IngotLaunch* launch);
};

enum IngotPluginFlag {
  /* The precisions that a kernel takes. In one call, all of the tensors that the model has as
   * float32, float16 or bfloat16 come in one of them. Neither flag means FP32. */
  INGOT_PLUGIN_CPU_FP32 = 1,
  INGOT_PLUGIN_CPU_FP16 = 2,
  INGOT_PLUGIN_CUDA_FP32 = 4,
  INGOT_PLUGIN_CUDA_FP16 = 8,
  /* `run_cuda` must be called in every run, and not captured once in a CUDA graph. */
  INGOT_PLUGIN_NO_CUDA_GRAPH = 16
};

/* An instance serves one node. Several threads may use it at once. */
typedef struct IngotPlugin IngotPlugin;
struct IngotPlugin {
  uint32_t abi_version;
  uint32_t flags;
  /* These match a node's operator type, `plugin_version` and `plugin_namespace`. */
  const char* name;
  const char* version;
  const char* name_space;
  int32_t field_count;
  const IngotFieldDeclaration* fields;
  /* For the plugin's own use. */
  void* data;

  int32_t (*create)(const IngotPlugin* self, int32_t field_count, const IngotField* fields,
                    void** instance, IngotPluginError* error);
  void (*destroy)(void* instance);
  int32_t (*infer)(const void* instance, IngotInference* inference, IngotPluginError* error);

  /* Any of the rest may be null, but there must be a kernel for one device. */
  int32_t (*workspace_bytes)(const void* instance, const IngotCall* call, uint64_t* bytes,
                             IngotPluginError* error);
  int32_t (*run_cpu)(const void* instance, const IngotCall* call, IngotPluginError* error);
  int32_t (*run_cuda)(const void* instance, const IngotCall* call, IngotPluginError* error);
  /* CUDA C++ that Ingot compiles and keeps in the engine. `Real` is the call's precision there. */
  const char* cuda_source;
  /* The names of its extern "C" kernels, and then a null. */
  const char* const* cuda_kernels;
};

#ifdef _WIN32
#define INGOT_PLUGIN_EXPORT __declspec(dllexport)
#else
#define INGOT_PLUGIN_EXPORT __attribute__((visibility("default")))
#endif

/* A plugin library exports a function of this type as `ingot_plugins`. It returns the library's
 * plugins, and then a null. */
typedef const IngotPlugin* const* IngotPluginList(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */
