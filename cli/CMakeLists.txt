file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot_cli ${sources})
target_link_libraries(ingot_cli PRIVATE ingot ingot_dependencies ingot_warnings)
target_include_directories(ingot_cli PRIVATE .)
set_target_properties(ingot_cli PROPERTIES
  OUTPUT_NAME ingot
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN
  BUILD_WITH_INSTALL_RPATH ON)
target_compile_options(ingot_cli PRIVATE $<$<CONFIG:Release>:-O1>)
include(report/page.cmake)
# Nothing in these is hot, and their libraries take long to optimise.
set_source_files_properties(commands/arguments.cpp commands/bench.cpp commands/compare.cpp
  commands/inspect.cpp report/report.cpp trtexec/exports.cpp
  PROPERTIES COMPILE_OPTIONS -O0)
