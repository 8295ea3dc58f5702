# Writes OUTPUT, a source file that holds the text of each file under SOURCE_DIR that kernels include.
file(GLOB_RECURSE paths RELATIVE ${SOURCE_DIR} ${SOURCE_DIR}/cuda/*.cuh ${SOURCE_DIR}/ops/formulas/*.h)
list(SORT paths)
set(entries "")
foreach(path IN LISTS paths)
  file(READ ${SOURCE_DIR}/${path} text)
  string(APPEND entries "{\"${path}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT}
  "#include \"cuda/device/compiler.h\"\n"
  "std::span<const ingot::cuda::EmbeddedFile> ingot::cuda::embedded_kernel_files() {\n"
  "  static constexpr EmbeddedFile files[] = {\n${entries}};\n  return files;\n}\n")
