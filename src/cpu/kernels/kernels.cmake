# The kernels are compiled once for each instruction set, each time into a namespace of that name.
file(GLOB cpu_kernel_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)

function(add_cpu_kernels isa)
  add_library(ingot_cpu_${isa} OBJECT ${cpu_kernel_sources})
  target_include_directories(ingot_cpu_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ingot_cpu_${isa} PRIVATE INGOT_ISA=${isa})
  # Only explicit multiply-adds are fused, so a value does not depend on the tile it falls in.
  target_compile_options(ingot_cpu_${isa} PRIVATE
    -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math ${ARGN})
  target_link_libraries(ingot_cpu_${isa} PRIVATE ingot_warnings)
  target_sources(ingot_internals PRIVATE $<TARGET_OBJECTS:ingot_cpu_${isa}>)
endfunction()

add_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mfma -mtune=skylake)
  add_cpu_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mtune=skylake)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  add_cpu_kernels(neon -DINGOT_NEON)
endif()
