file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot_cli ${sources})
target_link_libraries(ingot_cli PRIVATE ingot ingot_dependencies ingot_warnings)
set_target_properties(ingot_cli PROPERTIES
  OUTPUT_NAME ingot
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN
  BUILD_WITH_INSTALL_RPATH ON)
# Nothing in these is hot, and their libraries take long to optimise.
set_source_files_properties(arguments.cpp bench.cpp inspect.cpp PROPERTIES COMPILE_OPTIONS -O0)
