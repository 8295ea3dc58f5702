#!/usr/bin/env bash
# Cross-builds Ingot and tests it under an emulator: scripts/cross_test.sh windows|arm
#
# The native build, in BUILD, must be there: engines pass between the two in both directions.
# FILTER lists the C++ tests to run, as patterns with colons between them.
set -euo pipefail
cd "$(dirname "$0")/.."
platform=$1
native=${BUILD:-build}
folder=$PWD/build/$platform
filter=${FILTER:-*}

if [[ $platform == windows ]]; then
  compiler=x86_64-w64-mingw32-g++-posix
  runtime() { dirname "$($compiler -print-file-name="$1")"; }
  export WINEPREFIX=$folder/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" LC_ALL=C.UTF-8
  export WINEPATH="$(runtime libstdc++-6.dll);$(runtime libwinpthread-1.dll)"
  emulator=(wine) suffix=.exe
  # Or the first programs would each set Wine's folder up at once.
  mkdir -p "$folder"
  wineboot --init
else
  emulator=(qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu) suffix=
  # qemu 7 aborts when a forked child starts a thread.
  filter+=-ThreadPool.HasAllItsWorkersAfterFork
fi

# Only the kernels are optimised, which halves the time of the build.
cmake --preset "$platform" --log-level=NOTICE -DINGOT_TESTS=ON -DCMAKE_BUILD_TYPE=None \
  -DINGOT_PCH=ON >/dev/null
programs=(ingot_cli ingot_tests)
if [[ $platform == windows ]]; then programs+=(nvinfer_8_tests); fi
cmake --build "$folder" --parallel "${JOBS:-$(nproc)}" --target "${programs[@]}"
if [[ $platform == windows ]]; then scripts/sharded.sh wine "$folder/nvinfer_8_tests.exe"; fi
scripts/sharded.sh "${emulator[@]}" "$folder/ingot_tests$suffix" --gtest_filter="$filter"
INGOT_OTHER_COMMAND="${emulator[*]} $folder/ingot$suffix" PATH=$native:$PATH PYTHONPATH=$native/python \
  .venv/bin/python -m pytest -q tests/runtime/test_other_platform.py
