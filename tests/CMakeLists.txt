if(CMAKE_CROSSCOMPILING AND EXISTS /usr/src/googletest)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest)
endif()
if(NOT TARGET GTest::gtest)
  message(FATAL_ERROR "GoogleTest is missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install libgtest-dev")
endif()

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/(fuzz|tensorrt)/[^/]*$")
if(NOT INGOT_CUDA)
  list(FILTER sources EXCLUDE REGEX "/cuda/[^/]*$")
endif()
# That test replaces the allocator, which neither a sanitizer nor a DLL lets a program do.
if(WIN32 OR CMAKE_CXX_FLAGS MATCHES sanitize)
  list(FILTER sources EXCLUDE REGEX "/allocation_test.cpp$")
endif()
set_source_files_properties(runtime/allocation_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_executable(ingot_tests main.cpp ${sources})
target_include_directories(ingot_tests PRIVATE .)
target_link_libraries(ingot_tests PRIVATE ingot_all_internals GTest::gtest)
set_source_files_properties(backend/targets.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_HAS_CUDA=$<BOOL:${INGOT_CUDA}>)
# GoogleTest's macros compile much faster this way.
target_compile_options(ingot_tests PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(ingot_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_library(ingot_test_plugin MODULE ../examples/plugin/soft_clip.cpp)
target_link_libraries(ingot_test_plugin PRIVATE Ingot::plugin)
add_dependencies(ingot_tests ingot_test_plugin)
set_source_files_properties(runtime/platform_test.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_TEST_PLUGIN="tests/$<TARGET_FILE_NAME:ingot_test_plugin>")
add_test(NAME ingot_tests COMMAND ingot_tests)

# Programs with TensorRT's habits, against each version's headers and libraries.
file(GLOB nvinfer_sources CONFIGURE_DEPENDS tensorrt/*.cpp)
foreach(target nvinfer_8 nvinfer_10)
  if(TARGET ${target})
    add_executable(${target}_tests ${nvinfer_sources})
    target_include_directories(${target}_tests PRIVATE .)
    target_link_libraries(${target}_tests PRIVATE ${target} ingot ingot_warnings GTest::gtest)
    target_compile_options(${target}_tests PRIVATE -O0)
    set_target_properties(${target}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    add_test(NAME ${target}_tests COMMAND ${target}_tests)
  endif()
endforeach()

# It needs Clang, and `make fuzz` sets that up.
add_executable(ingot_fuzz EXCLUDE_FROM_ALL fuzz/protobuf_mutator.cpp fuzz/targets.cpp
  ../cli/io/platform.cpp ../cli/io/shapes.cpp ../cli/io/terminal.cpp)
target_include_directories(ingot_fuzz PRIVATE . ../cli)
target_link_libraries(ingot_fuzz PRIVATE ingot_all_internals)
target_link_options(ingot_fuzz PRIVATE -fsanitize=fuzzer)

set_source_files_properties(support/fixtures.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# The benchmarks compile these themselves. The target gives clang-tidy their compile commands.
add_library(ingot_bench_programs OBJECT EXCLUDE_FROM_ALL ../bench/harness/peak.cpp)
target_link_libraries(ingot_bench_programs PRIVATE Ingot::ingot)
if(INGOT_CUDA)
  target_sources(ingot_bench_programs PRIVATE ../bench/gpu/enqueue.cpp)
  target_include_directories(ingot_bench_programs SYSTEM PRIVATE ${INGOT_CUDA_INCLUDE})
endif()
