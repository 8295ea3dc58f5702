# Writes OUTPUT, a source file whose build_id() is a hash of everything under SOURCE_DIR.
file(GLOB_RECURSE sources ${SOURCE_DIR}/*.cpp ${SOURCE_DIR}/*.h ${SOURCE_DIR}/*.cuh
  ${SOURCE_DIR}/../plugins/*)
list(SORT sources)
set(hashes "")
foreach(source IN LISTS sources)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 id "${hashes}")
string(SUBSTRING ${id} 0 16 id)
file(WRITE ${OUTPUT} "#include \"core/hash.h\"\n"
                     "std::string_view ingot::build_id() { return \"${id}\"; }\n")
