#pragma once

// Marks the symbols that the shared library exports; everything else is hidden.
#define INGOT_API __attribute__((visibility("default")))
// For a class inside an exported one, which would otherwise be exported with it.
#define INGOT_HIDDEN __attribute__((visibility("hidden")))
