# Adds the built-in plugins to ingot_internals, with the text of their GPU kernels.
set(plugin_folder ${CMAKE_CURRENT_LIST_DIR})
set(kernel_text "#pragma once\nnamespace ingot::plugin {\n")
foreach(family nms yolo)
  string(APPEND kernel_text "inline constexpr const char* ${family}_cuda_source =\n")
  foreach(path ${plugin_folder}/${family}_math.h ${plugin_folder}/${family}_kernels.cuh)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND kernel_text "R\"kernel(${text})kernel\"\n")
  endforeach()
  string(APPEND kernel_text ";\n")
endforeach()
file(CONFIGURE OUTPUT generated/plugin_kernel_text.h CONTENT "@kernel_text@}\n" @ONLY)

file(GLOB plugin_sources CONFIGURE_DEPENDS ${plugin_folder}/*.cpp)
target_sources(ingot_internals PRIVATE ${plugin_sources})
set_source_files_properties(${plugin_sources} plugin/registry.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${plugin_folder};${CMAKE_CURRENT_BINARY_DIR}/generated")
