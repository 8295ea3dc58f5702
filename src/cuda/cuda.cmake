file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.cpp)
list(FILTER cuda_sources EXCLUDE REGEX "/absent/[^/]*$|/nvrtc/main.cpp$")
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS cuda/*.cuh ops/formulas/*.h)

add_custom_command(
  OUTPUT kernel_files.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=kernel_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  DEPENDS ${kernel_files} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake)

target_include_directories(ingot_internals SYSTEM PRIVATE ${INGOT_CUDA_INCLUDE})
foreach(library CUBLAS CUDNN)
  if(INGOT_${library}_INCLUDE)
    target_include_directories(ingot_internals SYSTEM PRIVATE ${INGOT_${library}_INCLUDE})
  else()
    message(STATUS "The headers of ${library} were not found: its tactics are left out")
    string(TOLOWER ${library} stem)
    list(FILTER cuda_sources EXCLUDE REGEX "/${stem}[^/]*$")
  endif()
endforeach()
target_sources(ingot_internals PRIVATE ${cuda_sources} ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)

if(NOT WIN32)
  add_subdirectory(cuda/nvrtc)
endif()
