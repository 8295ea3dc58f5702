# Inner loops are compiled once for each instruction set, each time into a namespace of that name.
set(cpu_folder ${CMAKE_CURRENT_LIST_DIR})

function(add_cpu_kernels folder isa)
  file(GLOB sources CONFIGURE_DEPENDS ${cpu_folder}/${folder}/*.cpp)
  string(MAKE_C_IDENTIFIER ingot_${folder}_${isa} target)
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE INGOT_ISA=${isa})
  # Only explicit multiply-adds are fused, so a value does not depend on the tile it falls in.
  target_compile_options(${target} PRIVATE
    -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math -ftree-vectorize ${ARGN})
  target_link_libraries(${target} PRIVATE ingot_warnings)
  target_sources(ingot_internals PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# Without this GCC leaves independent chains one behind the other, and Gelu takes half as long again.
set_source_files_properties(${cpu_folder}/microkernels/activation.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns>)

add_cpu_kernels(microkernels portable)
add_cpu_kernels(int8/microkernels portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mprfchw -mtune=skylake)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512vl)
  add_cpu_kernels(microkernels avx2 ${avx2})
  add_cpu_kernels(microkernels avx512 ${avx512})
  add_cpu_kernels(int8/microkernels avx2 ${avx2})
  add_cpu_kernels(int8/microkernels avx_vnni ${avx2} -mavxvnni)
  add_cpu_kernels(int8/microkernels avx512_vnni ${avx512} -mavx512bw -mavx512vnni -mamx-tile -mamx-int8)
  add_cpu_kernels(bf16/microkernels avx512_bf16 ${avx512} -mavx512bw -mavx512bf16 -mamx-tile -mamx-bf16)
  target_sources(ingot_bf16_microkernels_avx512_bf16 PRIVATE
    ${cpu_folder}/microkernels/activation.cpp ${cpu_folder}/microkernels/window.cpp
    ${cpu_folder}/microkernels/winograd.cpp)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  add_cpu_kernels(microkernels neon -DINGOT_NEON)
  add_cpu_kernels(int8/microkernels neon_dot -DINGOT_NEON -march=armv8.2-a+dotprod)
endif()
