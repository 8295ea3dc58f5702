#!/usr/bin/env bash
# Runs clang-tidy on the C++ sources of a configured build, or on those that match a pattern:
#   scripts/tidy.sh [BUILD [PATTERN]]        as in: scripts/tidy.sh build src/cuda
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}
# The commands are GCC's, and warnings are left to it: Clang finds fault with its flags and library.
quiet_compiler=(--extra-arg=-w --extra-arg=-Wno-error)
git ls-files --cached --others --exclude-standard '*.cpp' | grep -E "${2:-.}" |
  while read -r file; do
    # A source that this configuration leaves out has no compile command.
    if grep -qF "/$file\"" "$build/compile_commands.json"; then echo "$file"; fi
  done |
  xargs -n 1 -P "${JOBS:-$(nproc)}" clang-tidy-22 -p "$build" --quiet \
    "${quiet_compiler[@]}" 2>&1 |
  { grep --line-buffered -v 'warnings\? generated\.$' || true; }
