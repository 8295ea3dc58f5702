# The stand-in for TensorRT: one implementation, and for each version of the C++ interface a folder
# shaped like an installation of TensorRT.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.cpp)
add_library(ingot_tensorrt SHARED ${core_sources})
target_include_directories(ingot_tensorrt PUBLIC .)
target_link_libraries(ingot_tensorrt PUBLIC ingot PRIVATE ingot_dependencies ingot_warnings)
# Only Ingot's own libraries link it, so it exports everything. Little in it is hot.
target_compile_options(ingot_tensorrt PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(core/engine_json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(ingot_tensorrt PROPERTIES
  OUTPUT_NAME ingot-tensorrt
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN)
install(TARGETS ingot_tensorrt LIBRARY DESTINATION ${library_folder})

file(GLOB_RECURSE nvinfer_sources CONFIGURE_DEPENDS nvinfer/*.cpp)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/include include/*.h)
set(other_headers NvInferLegacyDims NvInferPluginBase NvInferRuntime NvInferRuntimeBase
  NvInferRuntimeCommon NvInferRuntimePlugin NvUtils)
set(libraries nvinfer nvinfer_dispatch nvinfer_lean nvinfer_plugin nvinfer_vc_plugin nvonnxparser)

function(add_tensorrt major minor patch)
  set(root ${PROJECT_BINARY_DIR}/tensorrt-${major})
  configure_file(include/NvInferVersion.h.in ${root}/include/NvInferVersion.h)
  foreach(header IN LISTS headers)
    configure_file(include/${header} ${root}/include/${header} COPYONLY)
  endforeach()
  foreach(name IN LISTS other_headers)
    file(CONFIGURE OUTPUT ${root}/include/${name}.h
         CONTENT "// Ingot has all of the interface in one header.\n#include \"NvInfer.h\"\n")
  endforeach()

  # Its own file name keeps a program that was linked with TensorRT from loading it, and the reverse.
  set(target nvinfer_${major})
  add_library(${target} SHARED ${nvinfer_sources})
  target_include_directories(${target} PUBLIC ${root}/include)
  target_compile_definitions(${target} PRIVATE INGOT_BUILDS_NVINFER)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${target} PRIVATE ingot_tensorrt ingot_dependencies ingot_warnings)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ingot-nvinfer-${major}
    LIBRARY_OUTPUT_DIRECTORY ${root}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${root}/lib
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    INSTALL_RPATH $ORIGIN/../../..)
  set(suffix $<IF:$<BOOL:${WIN32}>,.dll.a,.so>)
  set(links "")
  foreach(name IN LISTS libraries)
    list(APPEND links ${root}/lib/lib${name}${suffix})
    add_custom_command(TARGET ${target} POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                       $<TARGET_LINKER_FILE_NAME:${target}> ${root}/lib/lib${name}${suffix})
  endforeach()

  set(destination ${library_folder}/ingot/tensorrt-${major})
  install(TARGETS ${target} LIBRARY DESTINATION ${destination}/lib ARCHIVE DESTINATION ${destination}/lib)
  install(FILES ${links} DESTINATION ${destination}/lib)
  install(DIRECTORY ${root}/include DESTINATION ${destination})
endfunction()

# A wheel serves Python alone, and cannot hold links.
if(NOT SKBUILD)
  add_tensorrt(8 6 1)
  add_tensorrt(10 16 0)
endif()
