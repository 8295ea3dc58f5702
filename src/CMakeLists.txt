file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  core/*.cpp graph/*.cpp ops/*.cpp plugin/*.cpp onnx/*.cpp import/*.cpp data/*.cpp rewrite/*.cpp
  plan/*.cpp cpu/*.cpp runtime/*.cpp generation/*.cpp quant/*.cpp builder/*.cpp c_api/*.cpp)
list(FILTER sources EXCLUDE REGEX "/microkernels/[^/]*$")
file(GLOB_RECURSE hashed_files CONFIGURE_DEPENDS *.cpp *.h *.cuh ../plugins/*)

add_custom_command(
  OUTPUT build_id.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=build_id.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
  DEPENDS ${hashed_files} ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake)

# The tests link this, to reach what the shared library hides.
add_library(ingot_internals STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp)
target_include_directories(ingot_internals PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ingot_internals PUBLIC ingot_dependencies ingot_warnings)
set_source_files_properties(builder/builder.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
# These only handle a graph's nodes, once, and -O1 compiles them a fifth faster.
file(GLOB_RECURSE cold_sources import/*.cpp builder/*.cpp c_api/*.cpp)
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
# Conversions of whole weight tensors are worth vectorising.
set_source_files_properties(core/tensors.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
# These leave their inner loops to the compiler.
set_source_files_properties(cpu/ops/rotary.cpp ops/quant/block_matmul.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
# This halves the time of the checksum, which every load waits for.
set_source_files_properties(core/hash.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(core/text.cpp data/decoders.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

if(WIN32)
  target_sources(ingot_internals PRIVATE os/windows.cpp)
  target_compile_definitions(ingot_internals PRIVATE INGOT_BUILDS_LIBRARY)
  target_link_libraries(ingot_internals PUBLIC synchronization)
else()
  target_sources(ingot_internals PRIVATE os/linux.cpp os/linux_mappings.cpp os/linux_process.cpp)
endif()

include(cpu/kernels.cmake)
include(../plugins/plugins.cmake)
if(INGOT_CUDA)
  include(cuda/cuda.cmake)
else()
  target_sources(ingot_internals PRIVATE cuda/absent/backend.cpp)
endif()

# Source files register their operators and tactics, so the linker must keep those that nothing names.
add_library(ingot_all_internals INTERFACE)
target_link_libraries(ingot_all_internals INTERFACE
  -Wl,--whole-archive ingot_internals -Wl,--no-whole-archive)

# Plugins need the headers alone.
add_library(plugin INTERFACE)
add_library(Ingot::plugin ALIAS plugin)
target_include_directories(plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(plugin INTERFACE cxx_std_20)

file(CONFIGURE OUTPUT empty.cpp CONTENT "// CMake wants a source file; the code comes from ingot_internals.\n")
add_library(ingot SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
add_library(Ingot::ingot ALIAS ingot)
target_include_directories(ingot PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_compile_features(ingot PUBLIC cxx_std_20)
if(NOT WIN32)
  target_link_options(ingot PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
target_link_libraries(ingot PRIVATE ingot_all_internals)
set_target_properties(ingot PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# A wheel cannot hold the links that a versioned library needs.
if(NOT SKBUILD)
  set_target_properties(ingot PROPERTIES SOVERSION 1)
endif()
