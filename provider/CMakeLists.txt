# The execution provider for ONNX Runtime. It needs only that project's headers, from version 1.24.
find_path(INGOT_ONNXRUNTIME_INCLUDE onnxruntime_ep_c_api.h
  HINTS ${PROJECT_SOURCE_DIR}/.venv/onnxruntime/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT INGOT_ONNXRUNTIME_INCLUDE)
  message(STATUS "ONNX Runtime's headers were not found: its execution provider is left out")
  return()
endif()

file(GLOB provider_sources CONFIGURE_DEPENDS *.cpp)
add_library(ingot_provider MODULE ${provider_sources})
target_include_directories(ingot_provider SYSTEM PRIVATE ${INGOT_ONNXRUNTIME_INCLUDE})
target_compile_definitions(ingot_provider PRIVATE ORT_API_MANUAL_INIT FMT_HEADER_ONLY)
target_link_libraries(ingot_provider PRIVATE ingot ingot_dependencies ingot_warnings)
set_target_properties(ingot_provider PROPERTIES
  OUTPUT_NAME ingot-onnxruntime
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN)
install(TARGETS ingot_provider LIBRARY DESTINATION ${library_folder})
