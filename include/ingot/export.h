/* The macro that marks what the shared library exports. */
#pragma once

/* INGOT_API marks the symbols that the shared library exports; everything else is hidden.
 * INGOT_HIDDEN is for a class inside an exported one, which would otherwise be exported with it. */
#if !defined(_WIN32)
#define INGOT_API __attribute__((visibility("default")))
#define INGOT_HIDDEN __attribute__((visibility("hidden")))
#elif defined(INGOT_BUILDS_LIBRARY)
#define INGOT_API __declspec(dllexport)
#define INGOT_HIDDEN
#else
/* Only functions are exported, and calls to those link without dllimport. */
#define INGOT_API
#define INGOT_HIDDEN
#endif
