# Finds the libraries that ship inside Ingot. All are used as headers alone.
add_library(ingot_dependencies INTERFACE)

set(missing_packages "")
function(ingot_need_header header debian_package)
  string(MAKE_C_IDENTIFIER "INGOT_INCLUDE_${debian_package}" variable)
  find_path(${variable} ${header})
  if(${variable})
    target_include_directories(ingot_dependencies SYSTEM INTERFACE ${${variable}})
  else()
    set(missing_packages "${missing_packages} ${debian_package}" PARENT_SCOPE)
  endif()
endfunction()

ingot_need_header(CLI/CLI.hpp libcli11-dev)
ingot_need_header(fmt/core.h libfmt-dev)
ingot_need_header(nlohmann/json.hpp nlohmann-json3-dev)
ingot_need_header(protozero/pbf_reader.hpp libprotozero-dev)
ingot_need_header(stb/stb_image.h libstb-dev)
ingot_need_header(xxhash.h libxxhash-dev)
if(missing_packages)
  message(FATAL_ERROR "Headers are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing_packages}")
endif()

find_package(Threads REQUIRED)
target_link_libraries(ingot_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# NVIDIA's libraries are opened at run time, so only their headers are needed here.
if(INGOT_CUDA)
  set(cuda_places ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
  find_path(INGOT_CUDA_INCLUDE nvrtc.h PATHS ${cuda_places} PATH_SUFFIXES include)
  find_path(INGOT_CUBLAS_INCLUDE cublasLt.h PATHS ${cuda_places} PATH_SUFFIXES include)
  find_path(INGOT_CUDNN_INCLUDE cudnn_graph.h PATHS ${cuda_places} PATH_SUFFIXES include)
  if(NOT INGOT_CUDA_INCLUDE)
    message(STATUS "CUDA's headers were not found: Ingot is built for the CPU alone")
    set(INGOT_CUDA OFF)
  endif()
endif()
