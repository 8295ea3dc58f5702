# As the other kernels, but for the instruction sets that differ in how they multiply bytes.
file(GLOB integer_kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.cpp)

function(add_integer_kernels isa)
  add_library(ingot_integer_${isa} OBJECT ${integer_kernel_sources})
  target_include_directories(ingot_integer_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ingot_integer_${isa} PRIVATE INGOT_ISA=${isa})
  target_compile_options(ingot_integer_${isa} PRIVATE
    -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math -ftree-vectorize ${ARGN})
  target_link_libraries(ingot_integer_${isa} PRIVATE ingot_warnings)
  target_sources(ingot_internals PRIVATE $<TARGET_OBJECTS:ingot_integer_${isa}>)
endfunction()

add_integer_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_integer_kernels(avx2 -mavx2 -mfma -mtune=skylake)
  add_integer_kernels(avx_vnni -mavx2 -mfma -mavxvnni -mtune=skylake)
  add_integer_kernels(avx512_vnni -mavx512f -mavx512dq -mavx512vl -mavx512bw -mavx512vnni -mfma
                      -mamx-tile -mamx-int8 -mtune=skylake)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  add_integer_kernels(neon_dot -DINGOT_NEON -march=armv8.2-a+dotprod)
endif()
