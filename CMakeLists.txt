cmake_minimum_required(VERSION 3.22)
project(Ingot VERSION 0.1.0 LANGUAGES CXX)

option(INGOT_TESTS "Build the C++ tests" OFF)
option(INGOT_PYTHON "Build the Python module" OFF)
option(INGOT_CUDA "Build the CUDA back end if CUDA's headers are found" ON)
option(INGOT_PCH "Precompile the standard headers, which ccache then cannot help with" OFF)
option(INGOT_UNITY "Compile the files of a folder together, which makes a first build much faster" OFF)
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

if(INGOT_UNITY AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC then collects its own garbage less often.
  add_compile_options(--param=ggc-min-heapsize=524288)
endif()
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
add_subdirectory(tensorrt)
if(INGOT_PYTHON)
  add_subdirectory(python)
endif()
if(INGOT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(INGOT_UNITY)
  include(cmake/Unity.cmake)
  foreach(target ingot_internals ingot_cli ingot_tests _core ingot_tensorrt nvinfer_8 nvinfer_10
                 nvinfer_8_tests nvinfer_10_tests)
    if(TARGET ${target})
      ingot_unify(${target})
    endif()
  endforeach()
endif()

if(INGOT_PCH)
  include(cmake/Precompile.cmake)
  ingot_precompile(ingot_internals)
  ingot_precompile(ingot_cli)
  if(INGOT_TESTS)
    ingot_precompile(ingot_tests <random> <gtest/gtest.h>)
  endif()
endif()
