#!/usr/bin/env bash
# Runs clang-tidy on the C++ sources of a configured build, or on those that match a pattern:
#   scripts/tidy.sh [BUILD [PATTERN]]        as in: scripts/tidy.sh build src/cuda
# In a unity build it reads whole batches, and so parses the standard headers far less often.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}
# The commands are GCC's, and warnings are left to it: Clang finds fault with its flags and library.
tidy=(clang-tidy-22 -p "$build" --config-file=.clang-tidy --quiet --extra-arg=-w --extra-arg=-Wno-error)

# A source that this configuration leaves out, or compiles in a batch, has no compile command.
is_compiled() { grep -qF "$1\"" "$build/compile_commands.json"; }

mapfile -t sources < <(git ls-files --cached --others --exclude-standard '*.cpp' | grep -E "${2:-.}")
shopt -s nullglob
files=()
for batch in "$build"/unity/*/*.cpp; do
  if is_compiled "${batch#"$build"}" && grep -qFf <(printf '/%s"\n' "${sources[@]}") "$batch"; then
    files+=("$batch")
  fi
done
for source in "${sources[@]}"; do
  if is_compiled "/$source"; then files+=("$source"); fi
done

printf '%s\n' "${files[@]}" | xargs -d '\n' -n 1 -P "${JOBS:-$(nproc)}" "${tidy[@]}" 2>&1 |
  { grep --line-buffered -v 'warnings\? generated\.$' || true; }
