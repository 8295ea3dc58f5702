#!/usr/bin/env bash
# Formats the C++ and CUDA sources in place. With --check it only reports what would change.
set -euo pipefail
cd "$(dirname "$0")/.."
mode=(-i)
if [[ "${1:-}" == --check ]]; then mode=(--dry-run --Werror); fi
git ls-files --cached --others --exclude-standard '*.cpp' '*.h' '*.cuh' 'examples/*.c' |
  xargs clang-format-19 "${mode[@]}"
