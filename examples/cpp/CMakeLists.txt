# cmake -S examples/cpp -B example -DCMAKE_PREFIX_PATH=<where Ingot is installed>
cmake_minimum_required(VERSION 3.22)
project(Classify LANGUAGES CXX)

find_package(Ingot 0.1 REQUIRED)
add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE Ingot::ingot)
