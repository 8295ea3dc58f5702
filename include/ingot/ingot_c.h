/* Ingot's C interface, in C99. Link with -lingot. docs/c-interface.md explains it.
 *
 * A function that can fail returns an IngotStatus, and ingot_last_error then names the cause.
 * Nothing throws or aborts. Text is UTF-8. An engine may be used from many threads at once, and
 * every other object from one at a time.
 *
 * Later versions only add functions, and members at the ends of structs. Set a struct's
 * `struct_size` to its sizeof before you pass it. */
#ifndef INGOT_C_H
#define INGOT_C_H

/* NOLINTBEGIN(modernize-use-using): this is C. */
#include <stddef.h>
#include <stdint.h>

#include "ingot/export.h"

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_C_VERSION 1

typedef int32_t IngotStatus;
enum IngotStatusCode {
  INGOT_OK = 0,
  /* A null pointer, an index out of range, an unknown option or a struct of the wrong size. */
  INGOT_INVALID_ARGUMENT = 1,
  /* The host's. A GPU without room fails the build, load or run that needed it. */
  INGOT_OUT_OF_MEMORY = 2,
  /* The model or network is invalid or not supported, or the options do not fit it. */
  INGOT_BUILD_FAILED = 3,
  INGOT_LOAD_FAILED = 4,
  INGOT_SAVE_FAILED = 5,
  /* The inputs or buffers do not fit the engine, a step failed, or the run was cancelled. */
  INGOT_RUN_FAILED = 6
};

/* Element types are numbered as in ONNX. These are the usual ones. */
enum IngotType {
  INGOT_FLOAT32 = 1,
  INGOT_UINT8 = 2,
  INGOT_INT8 = 3,
  INGOT_INT32 = 6,
  INGOT_INT64 = 7,
  INGOT_BOOL = 9,
  INGOT_FLOAT16 = 10,
  INGOT_FLOAT64 = 11,
  INGOT_BFLOAT16 = 16
};

enum IngotLocation { INGOT_HOST = 0, INGOT_DEVICE = 1 };
enum IngotLogLevel { INGOT_LOG_DEBUG = 0, INGOT_LOG_INFO = 1, INGOT_LOG_WARNING = 2 };

typedef struct IngotOptions IngotOptions;
typedef struct IngotNetwork IngotNetwork;
typedef struct IngotEngine IngotEngine;
typedef struct IngotContext IngotContext;
typedef struct IngotDevice IngotDevice;
struct IngotPlugin;

/* A dense row-major array that the caller owns. */
typedef struct IngotArray {
  size_t struct_size;
  int32_t type;
  int32_t location;
  size_t rank;
  const int64_t* shape;
  const void* data;
} IngotArray;

/* What Ingot tells of a tensor. -1 marks a dynamic size, or no upper bound. */
typedef struct IngotTensorInfo {
  size_t struct_size;
  const char* name;
  int32_t type;
  size_t rank;
  const int64_t* shape;
  /* For an engine's inputs, and else null. */
  const int64_t* min_shape;
  const int64_t* typical_shape;
  const int64_t* max_shape;
} IngotTensorInfo;

/* ---- The library ---- */

/* The library's INGOT_C_VERSION. */
INGOT_API uint32_t ingot_c_version(void);
INGOT_API const char* ingot_version(void);
/* The cause of this thread's last failure. It stays valid until the next one. */
INGOT_API const char* ingot_last_error(void);
/* 0 for an unknown type. */
INGOT_API size_t ingot_element_bytes(int32_t type);

typedef void IngotLogger(void* user, int32_t level, const char* message);
/* For the whole process. Null restores the default, which prints to stderr. */
INGOT_API IngotStatus ingot_set_logger(IngotLogger* logger, void* user);

/* ---- Options, for building and for loading. Null stands for the defaults. ---- */

INGOT_API IngotStatus ingot_options_create(IngotOptions** options);
INGOT_API void ingot_options_destroy(IngotOptions* options);
/* docs/c-interface.md lists the names. Each value is text, such as "fp16", "4" or "true". */
INGOT_API IngotStatus ingot_options_set(IngotOptions* options, const char* name, const char* value);
/* The range of an input's shapes, and the one to tune for. */
INGOT_API IngotStatus ingot_options_set_shape(IngotOptions* options, const char* input, size_t rank,
                                              const int64_t* min, const int64_t* typical,
                                              const int64_t* max);
/* The plugin must outlive every engine and network that uses it. */
INGOT_API IngotStatus ingot_options_add_plugin(IngotOptions* options,
                                               const struct IngotPlugin* plugin);

/* It serves contexts' working memory and, on a GPU, the weights. `user` must outlive every engine
 * and context that was made with it. */
typedef struct IngotAllocator {
  size_t struct_size;
  void* user;
  /* Memory on the engine's device, or null if there is no room. */
  void* (*allocate)(void* user, size_t bytes, size_t alignment);
  void (*release)(void* user, void* memory);
} IngotAllocator;
INGOT_API IngotStatus ingot_options_set_allocator(IngotOptions* options,
                                                  const IngotAllocator* allocator);

/* ---- Models ---- */

/* 1 or 0. An operator of another domain starts with that and a dot. Plugins are not counted. */
INGOT_API int32_t ingot_supports_operator(const char* name);
/* Fails as a build would for a model that is invalid or not supported, but builds nothing. */
INGOT_API IngotStatus ingot_check_file(const char* onnx_path, const IngotOptions* options);

/* ---- Engines. Each of these leaves null in `engine` if it fails. ---- */

INGOT_API IngotStatus ingot_build_file(const char* onnx_path, const IngotOptions* options,
                                       IngotEngine** engine);
INGOT_API IngotStatus ingot_build_memory(const void* onnx, size_t bytes,
                                         const IngotOptions* options, IngotEngine** engine);
INGOT_API IngotStatus ingot_build_network(const IngotNetwork* network, const IngotOptions* options,
                                          IngotEngine** engine);
INGOT_API IngotStatus ingot_load_file(const char* path, const IngotOptions* options,
                                      IngotEngine** engine);
INGOT_API IngotStatus ingot_load_memory(const void* data, size_t bytes, const IngotOptions* options,
                                        IngotEngine** engine);
/* Its contexts stay usable. */
INGOT_API void ingot_engine_destroy(IngotEngine* engine);

INGOT_API IngotStatus ingot_engine_save_file(const IngotEngine* engine, const char* path);
/* Takes the next part of an engine's bytes. Anything but 0 stops the saving. */
typedef int32_t IngotWriter(void* user, const void* data, size_t bytes);
INGOT_API IngotStatus ingot_engine_save(const IngotEngine* engine, IngotWriter* write, void* user);

/* What these give lives as long as the engine. A null engine gives 0 or null. */
INGOT_API size_t ingot_engine_input_count(const IngotEngine* engine);
INGOT_API size_t ingot_engine_output_count(const IngotEngine* engine);
INGOT_API IngotStatus ingot_engine_input(const IngotEngine* engine, size_t index,
                                         IngotTensorInfo* info);
INGOT_API IngotStatus ingot_engine_output(const IngotEngine* engine, size_t index,
                                          IngotTensorInfo* info);
/* "cpu" or "cuda:N". */
INGOT_API const char* ingot_engine_device(const IngotEngine* engine);
/* A JSON description: inputs, outputs, target, rewrites and steps. */
INGOT_API const char* ingot_engine_inspect(const IngotEngine* engine);

/* ---- Contexts. Use one for each thread or stream. ---- */

INGOT_API IngotStatus ingot_context_create(const IngotEngine* engine, IngotContext** context);
/* It waits for the last run. */
INGOT_API void ingot_context_destroy(IngotContext* context);

/* Each later run reads the array's elements, and so they must stay alive until it has finished. */
INGOT_API IngotStatus ingot_context_set_input(IngotContext* context, size_t index,
                                              const IngotArray* array);
/* Each later run writes the output here, and fails if it needs more than `bytes`. */
INGOT_API IngotStatus ingot_context_set_output(IngotContext* context, size_t index, void* data,
                                               size_t bytes, int32_t location);
/* Gives room for an output, once a run knows its size. Null fails the run, unless `bytes` is 0. */
typedef void* IngotOutputProvider(void* user, size_t index, size_t rank, const int64_t* shape,
                                  size_t bytes);
INGOT_API IngotStatus ingot_context_set_output_provider(IngotContext* context, size_t index,
                                                        IngotOutputProvider* provide, void* user,
                                                        int32_t location);
/* An output's shape for the current inputs. A size that depends on their values is -1 until they
 * have been run. `info` is valid until the next call with this context. */
INGOT_API IngotStatus ingot_context_output(IngotContext* context, size_t index,
                                           IngotTensorInfo* info);

/* The working memory that the current inputs need. */
INGOT_API IngotStatus ingot_context_working_bytes(IngotContext* context, size_t* bytes);
/* Memory on the engine's device, aligned to 256 bytes. Contexts that never run at once can share
 * it. Null returns to the context's own. */
INGOT_API IngotStatus ingot_context_set_working_memory(IngotContext* context, void* memory,
                                                       size_t bytes);

/* Runs, on the context's own stream, and waits. */
INGOT_API IngotStatus ingot_context_run(IngotContext* context);
/* Queues a run on a cudaStream_t; null is the default stream. The CPU has finished on return. */
INGOT_API IngotStatus ingot_context_enqueue(IngotContext* context, void* stream);
/* Waits for the last run, and reports any fault that it met. */
INGOT_API IngotStatus ingot_context_synchronize(IngotContext* context);
/* Makes the current run, or else the next, fail. Any thread may call it. */
INGOT_API IngotStatus ingot_context_cancel(IngotContext* context);

/* ---- Memory on a device, for programs without CUDA. Any thread may call these. ---- */

/* 0 without a driver that Ingot can use. */
INGOT_API size_t ingot_gpu_count(void);
/* `name` is as the option "device". */
INGOT_API IngotStatus ingot_device_open(const char* name, IngotDevice** device);
/* It frees all of its memory. */
INGOT_API void ingot_device_destroy(IngotDevice* device);
/* Aligned to 256 bytes. What has been freed is used again, so no run may still be using it. */
INGOT_API IngotStatus ingot_device_allocate(IngotDevice* device, size_t bytes, void** memory);
INGOT_API void ingot_device_free(IngotDevice* device, void* memory);
/* At least one side is INGOT_DEVICE. It has finished on return. */
INGOT_API IngotStatus ingot_device_copy(IngotDevice* device, void* to, int32_t to_location,
                                        const void* from, int32_t from_location, size_t bytes);

/* ---- Networks: models that are written in code, with ONNX's operators at opset 23. ---- */

/* A tensor of one network. 0 stands for an absent optional input. */
typedef uint64_t IngotValue;

enum IngotAttributeKind {
  INGOT_ATTRIBUTE_INT = 1,    /* one int64_t */
  INGOT_ATTRIBUTE_FLOAT = 2,  /* one float */
  INGOT_ATTRIBUTE_STRING = 3, /* `count` bytes */
  INGOT_ATTRIBUTE_INTS = 4,
  INGOT_ATTRIBUTE_FLOATS = 5,
  INGOT_ATTRIBUTE_TENSOR = 6 /* one IngotArray */
};

typedef struct IngotAttribute {
  const char* name;
  int32_t kind;
  size_t count;
  const void* data;
} IngotAttribute;

typedef struct IngotNode {
  size_t struct_size;
  /* An operator or a plugin. */
  const char* op_type;
  /* Errors and profiles show it. It may be null. */
  const char* name;
  size_t input_count;
  const IngotValue* inputs;
  size_t attribute_count;
  const IngotAttribute* attributes;
} IngotNode;

/* The options give its plugins. */
INGOT_API IngotStatus ingot_network_create(const IngotOptions* options, IngotNetwork** network);
INGOT_API void ingot_network_destroy(IngotNetwork* network);
/* A size of -1 is dynamic. */
INGOT_API IngotStatus ingot_network_add_input(IngotNetwork* network, const char* name, int32_t type,
                                              size_t rank, const int64_t* shape, IngotValue* value);
/* Copies the elements. */
INGOT_API IngotStatus ingot_network_add_constant(IngotNetwork* network, const IngotArray* content,
                                                 IngotValue* value);
/* Checks the node's types and shapes, and changes nothing if it fails. */
INGOT_API IngotStatus ingot_network_add_node(IngotNetwork* network, const IngotNode* node,
                                             size_t output_count, IngotValue* outputs);
INGOT_API IngotStatus ingot_network_add_output(IngotNetwork* network, const char* name,
                                               IngotValue value);
/* `info` is valid until the next call with this network. */
INGOT_API IngotStatus ingot_network_describe(IngotNetwork* network, IngotValue value,
                                             IngotTensorInfo* info);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */

#endif
