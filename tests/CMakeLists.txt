find_package(GTest)
if(NOT GTest_FOUND)
  message(FATAL_ERROR "GoogleTest is missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install libgtest-dev")
endif()

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_executable(ingot_tests main.cpp ${sources})
target_include_directories(ingot_tests PRIVATE .)
target_link_libraries(ingot_tests PRIVATE ingot_internals GTest::gtest)
# GoogleTest's macros compile much faster this way.
target_compile_options(ingot_tests PRIVATE -O1)
set_target_properties(ingot_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME ingot_tests COMMAND ingot_tests)

# One of the tests alone, so that `make mutations` need not compile the others with a sanitizer.
add_executable(ingot_mutations EXCLUDE_FROM_ALL main.cpp runtime/mutation_test.cpp)
target_include_directories(ingot_mutations PRIVATE .)
target_link_libraries(ingot_mutations PRIVATE ingot_internals GTest::gtest)
set_source_files_properties(runtime/mutation_test.cpp PROPERTIES
  COMPILE_DEFINITIONS INGOT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
