cmake_minimum_required(VERSION 3.22)
project(Ingot VERSION 0.1.0 LANGUAGES CXX)

option(INGOT_TESTS "Build the C++ tests" OFF)
option(INGOT_PYTHON "Build the Python module" OFF)
option(INGOT_CUDA "Build the CUDA back end if CUDA's headers are found" ON)
option(INGOT_PCH "Precompile the standard headers, which ccache then cannot help with" OFF)
option(INGOT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_program(CCACHE ccache)
if(CCACHE AND NOT INGOT_PCH)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/Dependencies.cmake)

add_library(ingot_warnings INTERFACE)
target_compile_options(ingot_warnings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${INGOT_WERROR}>:-Werror>
  # GCC 12 raises these falsely inside the standard library.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds>)

if(WIN32)
  add_compile_definitions(NOMINMAX _USE_MATH_DEFINES)
endif()
if(MINGW)
  # GCC cannot align the stack for AVX on Windows, and some objects have many sections.
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
endif()

add_subdirectory(src)
add_subdirectory(cli)
include(cmake/Install.cmake)
if(INGOT_PYTHON)
  add_subdirectory(python)
endif()
if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(INGOT_PCH)
  set(common_headers <algorithm> <chrono> <filesystem> <fstream> <functional> <map> <memory>
    <optional> <set> <span> <variant> <vector> <fmt/core.h>)
  target_precompile_headers(ingot_internals PRIVATE ${common_headers})
  target_precompile_headers(ingot_cli PRIVATE ${common_headers})
  if(INGOT_TESTS)
    target_precompile_headers(ingot_tests PRIVATE ${common_headers} <random> <gtest/gtest.h>)
  endif()
endif()
