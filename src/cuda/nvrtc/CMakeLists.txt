# The library looks for this program in its own folder.
add_executable(ingot_nvrtc main.cpp compilation.cpp ../../os/linux.cpp ../../os/linux_process.cpp)
target_include_directories(ingot_nvrtc PRIVATE ../..)
target_include_directories(ingot_nvrtc SYSTEM PRIVATE ${INGOT_CUDA_INCLUDE})
target_link_libraries(ingot_nvrtc PRIVATE ingot_dependencies ingot_warnings)
set_target_properties(ingot_nvrtc PROPERTIES
  OUTPUT_NAME ingot-nvrtc RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ingot_internals ingot_nvrtc)
