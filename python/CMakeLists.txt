# Leaves the package `ingot` in this folder's build directory. It can also be built alone, for any
# Python, against a library that exists already: cmake -S python -DINGOT_LIBRARY=/.../libingot.so
if(NOT TARGET ingot)
  cmake_minimum_required(VERSION 3.22)
  project(IngotPython LANGUAGES CXX)
  if(NOT EXISTS "${INGOT_LIBRARY}")
    message(FATAL_ERROR "Set INGOT_LIBRARY to the full path of libingot.so")
  endif()
  add_library(ingot INTERFACE)
  target_link_libraries(ingot INTERFACE ${INGOT_LIBRARY})
  target_include_directories(ingot INTERFACE ../include)
  target_compile_features(ingot INTERFACE cxx_std_20)
  get_filename_component(library_folder ${INGOT_LIBRARY} DIRECTORY)
  add_library(ingot_tensorrt INTERFACE)
  target_link_libraries(ingot_tensorrt INTERFACE ${library_folder}/libingot-tensorrt.so)
  target_include_directories(ingot_tensorrt INTERFACE ../tensorrt)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind is missing:\n  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/ingot)
file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cpp)
if(SKBUILD_SABI_COMPONENT)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(_core ${abi} NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE ingot ingot_tensorrt $<TARGET_NAME_IF_EXISTS:ingot_warnings>)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

set(source_package ${CMAKE_CURRENT_SOURCE_DIR}/ingot)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${source_package}
  ingot/*.py ingot/*.pyi ingot/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${source_package}/${source} ${package}/${source} SYMBOLIC)
endforeach()

# Lets torch.compile find the back end while the package is used from the build folder.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/ingot_build_folder-0.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: ingot-build-folder\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\ningot = ingot._dynamo:compile_graph\n")

if(TARGET ingot_provider)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/libingot-onnxruntime.so ${package}/libingot-onnxruntime.so
       SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS _core DESTINATION ingot)
endif()
