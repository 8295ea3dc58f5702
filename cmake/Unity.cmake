# Unity builds. Most of the time that a file takes goes into the standard library's headers and
# templates, so the files of one folder are compiled together, in batches.
#
# Two files may use one name for different things, and in one batch the first file's private
# function would even hide a header's from the second. CMake's own UNITY_BUILD cannot tell; this
# reads the names, and keeps such files apart.

# About 3,000 lines: large enough to share the templates, and small enough for parallel builds.
set(most_batch_bytes 130000)

# The names that `code` declares at namespace scope, which clang-format starts in the first column.
function(declared_names code result)
  string(REGEX REPLACE "\\[\\[[^]]*\\]\\] " "" code "${code}")
  foreach(depth RANGE 2)
    string(REGEX REPLACE "<[^<>\n]*>" "" code "${code}")
  endforeach()
  string(REGEX REPLACE "\nusing [a-z_:]+::" "\nusing " code "${code}")
  # A declaration's name is the last word before its parameters, value, body or base.
  string(REGEX MATCHALL "\n[A-Za-z][^][\n(){}=;\\]*" names "${code}")
  list(FILTER names EXCLUDE REGEX "^\n(namespace|using namespace|using enum|template *$|static_assert|[A-Z_]+$)")
  list(TRANSFORM names REPLACE " final .*| : .*| +$" "")
  list(TRANSFORM names REPLACE ".*[\n *&]" "")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE headers src/*.h include/*.h cli/*.h python/*.h tensorrt/*.h tests/*.h)
set(header_names "")
foreach(header IN LISTS headers)
  file(READ ${header} code)
  declared_names("${code}" names)
  list(APPEND header_names ${names})
endforeach()

# The names in the anonymous namespaces of `code` that some header declares too.
function(hiding_names code result)
  string(REGEX MATCHALL "\n(namespace {|}  // namespace\n|[A-Za-z][^][\n;\\]*)" lines "${code}")
  set(private_code "")
  set(is_private OFF)
  foreach(line IN LISTS lines)
    if(line MATCHES "^\n(namespace {|}  // namespace)")
      string(COMPARE EQUAL "${line}" "\nnamespace {" is_private)
    elseif(is_private)
      string(APPEND private_code "${line}")
    endif()
  endforeach()
  declared_names("${private_code}" names)
  set(harmless "${names}")
  list(REMOVE_ITEM harmless ${header_names})
  list(REMOVE_ITEM names ${harmless} "")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# Sets `result` to the first batch of `group` that has room for `code`, declares none of its names
# and hides none that it uses. The caller's <batch>_names, _hidden and _bytes keep track of each.
function(add_to_batch group code result)
  declared_names("${code}" names)
  string(LENGTH "${code}" own_bytes)
  foreach(number RANGE 1 999)
    set(batch ${group}_${number})
    if(NOT DEFINED ${batch}_bytes)
      set(bytes ${own_bytes})
      break()
    endif()
    math(EXPR bytes "${${batch}_bytes} + ${own_bytes}")
    set(fresh_names "${names}")
    list(REMOVE_ITEM fresh_names ${${batch}_names} "")
    list(JOIN ${batch}_hidden "|" hidden)
    if(hidden AND code MATCHES "[^.>:A-Za-z0-9_](${hidden})[(<{]")
      continue()
    endif()
    if(bytes LESS_EQUAL most_batch_bytes AND "${fresh_names}" STREQUAL "${names}")
      break()
    endif()
  endforeach()
  hiding_names("${code}" hiding)
  set(${batch}_hidden ${${batch}_hidden} ${hiding} PARENT_SCOPE)
  set(${batch}_names ${${batch}_names} ${names} PARENT_SCOPE)
  set(${batch}_bytes ${bytes} PARENT_SCOPE)
  set(${result} ${batch} PARENT_SCOPE)
endfunction()

# Compiles the target's sources in batches. Those with definitions or macros of their own, or with
# the property SKIP_UNITY_BUILD_INCLUSION, stay alone.
function(ingot_unify target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(source_folder ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(batches "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${source_folder} NORMALIZE)
    get_property(definitions SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_DEFINITIONS)
    get_property(skips SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY SKIP_UNITY_BUILD_INCLUSION)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} is_generated)
    if(definitions OR skips OR is_generated)
      continue()
    endif()
    file(READ ${source} code)
    if(code MATCHES "\n#define |<windows.h>")
      continue()
    endif()

    # A group is a folder of src/, or a whole folder at the top, with one set of flags.
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    string(REGEX MATCH "^(src/)?[^/]*" group ${path})
    get_property(options SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
    get_property(includes SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY INCLUDE_DIRECTORIES)
    if(options OR includes)
      string(MD5 flags "${options}${includes}")
      string(SUBSTRING ${flags} 0 4 flags)
      string(APPEND group _${flags})
    endif()
    string(MAKE_C_IDENTIFIER ${group} group)

    add_to_batch(${group} "${code}" batch)
    list(APPEND batches ${batch})
    set(${batch}_options "${options}")
    set(${batch}_includes "${includes}")
    string(APPEND ${batch}_text "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES HEADER_FILE_ONLY ON)
  endforeach()

  list(REMOVE_DUPLICATES batches)
  foreach(batch IN LISTS batches)
    set(file ${PROJECT_BINARY_DIR}/unity/${target}/${batch}.cpp)
    file(CONFIGURE OUTPUT ${file} CONTENT "@${batch}_text@" @ONLY)
    target_sources(${target} PRIVATE ${file})
    set_source_files_properties(${file} TARGET_DIRECTORY ${target} PROPERTIES
      COMPILE_OPTIONS "${${batch}_options}" INCLUDE_DIRECTORIES "${${batch}_includes}")
  endforeach()
  # GCC takes an included source for a header, whose private types could differ between its users.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
