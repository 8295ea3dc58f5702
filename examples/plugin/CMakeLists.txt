# cmake -S examples/plugin -B plugin-build -DCMAKE_PREFIX_PATH=WHERE_INGOT_IS_INSTALLED
# cmake --build plugin-build
cmake_minimum_required(VERSION 3.22)
project(SoftClip LANGUAGES CXX)

find_package(Ingot REQUIRED)
add_library(soft_clip MODULE soft_clip.cpp)
target_link_libraries(soft_clip PRIVATE Ingot::plugin)
