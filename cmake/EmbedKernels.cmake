# Writes OUTPUT, a source file that holds the text of each kernel file under KERNEL_DIR.
file(GLOB paths ${KERNEL_DIR}/*.cuh)
list(SORT paths)
set(entries "")
foreach(path IN LISTS paths)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT}
  "#include \"cuda/compiler.h\"\n"
  "std::span<const ingot::cuda::EmbeddedFile> ingot::cuda::embedded_kernel_files() {\n"
  "  static constexpr EmbeddedFile files[] = {\n${entries}};\n  return files;\n}\n")
