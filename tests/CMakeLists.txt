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
