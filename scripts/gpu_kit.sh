#!/usr/bin/env bash
# Takes a build to a GPU machine that has no network and perhaps another Python, and checks it there.
#
#   scripts/gpu_kit.sh pack [BUILD]            fills dist/gpu-kit from BUILD (default: build)
#   scripts/gpu_kit.sh check LOGS [STAGE...]   runs the stages named, or cpp python accuracy bench
#   eval "$(scripts/gpu_kit.sh env)"           makes `ingot` and `import ingot` work in this shell
#
# The other stages run only if named:
#   core                  a sample of the C++ and Python tests, in under four minutes
#   survey                time by kind of step, over the whole catalogue of architectures
#   race, draw            Ingot against PyTorch, on the named models or on a blind draw (DRAW_SEED)
#   ptx                   the C++ cases on older architectures (PTX_ARCHS), run as PTX
#   architectures         the speed of those against the GPU's own, on real models
#   memcheck, racecheck   the C++ tests under compute-sanitizer
#
# Copy the source tree with dist/gpu-kit in it. That machine needs CUDA, pytest and the packages in
# bench/requirements.txt. It also needs CMake, a C++ compiler and nanobind to build the binding,
# unless `pack` built it: set KIT_PYTHON to a Python of that machine's version that has nanobind.
#
# Each stage takes further arguments and a time limit from the environment, as in
#   ACCURACY_ARGS="--models resnet18" ACCURACY_SECONDS=60 CPP_ARGS="--gtest_filter=*Conv*"
set -euo pipefail
cd "$(dirname "$0")/.."

kit=$PWD/dist/gpu-kit
work=${GPU_KIT_WORK:-${TMPDIR:-/tmp}/ingot-gpu-kit}
python=${PYTHON:-python3}
cores=$(env -u OMP_NUM_THREADS nproc)
declare -A default_seconds=([cpp]=900 [python]=600 [accuracy]=600 [bench]=600
  [core]=225 [survey]=240 [race]=300 [draw]=300 [ptx]=1800 [architectures]=400
  [memcheck]=1800 [racecheck]=1800)
stages_with_python='python|accuracy|bench|core|survey|race( |$)|draw|architectures'

usage() {
  sed -n '2,/^set /s/^# \?//p' "scripts/$(basename "$0")" >&2
  exit 2
}

pack() {
  local build=${1:-build} file
  rm -rf "$kit"
  mkdir -p "$kit"
  for file in "$build"/{ingot,ingot-nvrtc,libingot.so.1,libingot-tensorrt.so,*_tests,tensorrt-*/lib/libingot-*}; do
    strip -o "$kit/$(basename "$file")" "$file"
  done
  if [[ -e $build/libingot-onnxruntime.so ]]; then
    strip -o "$kit/libingot-onnxruntime.so" "$build/libingot-onnxruntime.so"
  fi
  cp -r "$build"/python/*.dist-info "$kit"  # It tells torch.compile of the back end.
  ln -s libingot.so.1 "$kit/libingot.so"
  install -D -t "$kit/tests" "$build/tests/libingot_test_plugin.so"
  # Every machine has the C and C++ runtimes, and its Python needs its own.
  ldd "$kit"/{ingot,*_tests,*.so} | awk '$2 == "=>" && $1 !~ /^lib(ingot[-a-z0-9]*|c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ {
    print $3 }' | sort -u | xargs -r cp -L -t "$kit"
  if [[ -n ${KIT_PYTHON:-} ]]; then
    compile_binding "$KIT_PYTHON" "$build/kit-binding" >/dev/null
    cp "$build"/kit-binding/ingot/_core.*.so "$kit"
  fi
  du -sh "$kit"
}

# So that `ingot` finds the same cuDNN and cuBLASLt as a Python that has imported PyTorch.
wheel_libraries() {
  local folder packages
  packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
  for folder in "$packages"/nvidia/{cudnn,cu13,cublas}/lib; do
    if [[ -d $folder ]]; then printf ':%s' "$folder"; fi
  done
}

exports() {
  printf 'export PATH=%q:$PATH\n' "$kit"
  printf 'export PYTHONPATH=%q${PYTHONPATH:+:$PYTHONPATH}\n' "$work/binding"
  printf 'export LD_LIBRARY_PATH=%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n' "$kit$(wheel_libraries)"
}

# For the Python $1, in the folder $2.
compile_binding() {
  cmake -S python -B "$2" -DINGOT_LIBRARY="$kit/libingot.so" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_SKIP_RPATH=ON -DPython_EXECUTABLE="$(command -v "$1")" &&
    cmake --build "$2" --parallel "$cores"
}

build_binding() {
  local packed
  mkdir -p "$work/binding" && cp -r "$kit"/*.dist-info "$work/binding"
  packed=$kit/_core$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
  if [[ -e $packed ]]; then
    cp -rf python/ingot "$work/binding" && cp "$packed" "$work/binding/ingot"
  else
    compile_binding "$python" "$work/binding"
  fi
  if [[ -e $kit/libingot-onnxruntime.so ]]; then
    ln -sf "$kit/libingot-onnxruntime.so" "$work/binding/ingot"
  fi
}

# Runs a GoogleTest command on all cores.
in_shards() {
  local shard status=0 shards=()
  for ((shard = 0; shard < cores; ++shard)); do
    GTEST_TOTAL_SHARDS=$cores GTEST_SHARD_INDEX=$shard INGOT_TEST_KERNELS=$work/kernels \
      limited "$@" >"$work/shard-$shard.log" 2>&1 &
    shards+=($!)
  done
  for shard in "${!shards[@]}"; do
    wait "${shards[shard]}" || {
      status=$?
      echo "shard $shard ended with status $status" >>"$work/shard-$shard.log"
    }
    cat "$work/shard-$shard.log"
  done >"$work/shards.log"
  cat "$work/shards.log"
  awk '/^\[       OK \]/ { ++passed } /^\[  SKIPPED \] .* ms\)$/ { ++skipped }
       /^\[  FAILED  \] .* ms\)$/ { ++failed } /^shard [0-9]+ ended/ { ++shards }
       END { printf "%d passed, %d skipped, %d failed; %d shards ended badly\n",
             passed, skipped, failed, shards; exit !passed }' "$work/shards.log" || status=1
  return $status
}

stage_cpp() {
  local program status=0
  for program in "$kit"/*_tests; do in_shards "$program" "$@" || status=$?; done
  return "$status"
}

# Every tactic on every case. The padding keeps a stray access from landing in the next allocation.
stage_memcheck() {
  INGOT_TEST_SANITIZER=1000000 in_shards compute-sanitizer --tool memcheck --padding 256 \
    --error-exitcode 99 "$kit/ingot_tests" --gtest_filter='*/cuda_*' "$@"
}

# It is far slower, so each tactic gets two of its cases, besides those where it comes first.
stage_racecheck() {
  INGOT_TEST_SANITIZER=2 in_shards compute-sanitizer --tool racecheck \
    --error-exitcode 99 "$kit/ingot_tests" --gtest_filter='*/cuda_*' "$@"
}

# Architectures before sm_75 need NVRTC 12.
stage_ptx() {
  local arch status=0
  for arch in ${PTX_ARCHS:-61 75 80 86 89}; do
    INGOT_CUDA_PTX_ARCH=sm_$arch INGOT_TEST_SAMPLE=${INGOT_TEST_SAMPLE:-3} in_shards \
      "$kit/ingot_tests" --gtest_filter='*/cuda_fp16_*' "$@" | sed "\$s/^/sm_$arch: /" || status=$?
  done
  return $status
}

stage_python() {
  local parallel=()
  if "$python" -c 'import xdist' 2>/dev/null; then parallel=(-n "$cores"); fi
  limited "$python" -m pytest -q --tb=short -p no:cacheprovider "${parallel[@]}" "$@"
}

# Each case with its first tactics, and each other tactic on three cases. Python runs meanwhile.
stage_core() {
  local status=0 python_tests
  cores=$((cores / 4 + 1)) stage_python -m gpu tests/cuda tests/builder tests/python/test_package.py \
    >"$work/core-python.log" 2>&1 &
  python_tests=$!
  INGOT_TEST_SAMPLE=3 stage_cpp --gtest_filter='*/cuda_fp16_*:*/cuda_fp32_*' "$@" \
    >"$work/core-cpp.log" || status=$?
  wait $python_tests || status=$?
  cat "$work"/core-{cpp,python}.log
  echo "C++: $(tail -n 1 "$work/core-cpp.log"). Python: $(tail -n 1 "$work/core-python.log")"
  return $status
}

# Runs the module $2 for the stage $1, and has it report in time. These stages share their kernels.
campaign() {
  local seconds=$((deadline - SECONDS - 10))
  local deadline=$((deadline + 20))  # Many workers take a while to end, and the report comes last.
  INGOT_CACHE_DIR=$work/cache limited "$python" -m "$2" --keep-cache --seconds $seconds \
    --json "$logs/$1.json" --steps "$logs/$1-steps.txt" "${@:3}" | tee "$work/$1.report"
}

stage_survey() { campaign survey bench.survey "$@"; }
stage_architectures() { campaign architectures bench.gpu.architectures "$@"; }
stage_race() { campaign race bench.race "$@"; }
stage_draw() { campaign draw bench.race --draw "${DRAW_SEED:-0}" "$@"; }

stage_accuracy() {
  local precision status=0
  for precision in fp32 fp16; do
    limited "$python" -m bench.accuracy.seeded --zoo "$work/zoo" --device cuda --precision $precision \
      --jobs "$cores" "$@" || status=$?
  done
  return $status
}

stage_bench() {
  limited "$python" -m bench.gpu.speed --zoo "$work/zoo" --json "$logs/bench.json" \
    --steps "$logs/bench-steps.txt" "$@"
}

# Runs a command until the current stage's deadline, at most. Interrupted, pytest still reports.
limited() {
  timeout --signal=INT --kill-after=5 $((deadline > SECONDS ? deadline - SECONDS : 1)) "$@"
}

run_stage() {
  local stage=$1 start=$SECONDS verdict=passed arguments
  local seconds_name=${stage^^}_SECONDS arguments_name=${stage^^}_ARGS
  deadline=$((start + ${!seconds_name:-${default_seconds[$stage]}}))
  # xargs splits the words as a shell would, quotes included.
  mapfile -t arguments < <(xargs -r printf '%s\n' <<<"${!arguments_name:-}")
  "stage_$stage" "${arguments[@]}" >"$logs/$stage.log" 2>&1 || verdict=FAILED
  if [[ $verdict == FAILED ]] && ((SECONDS >= deadline)); then verdict="TIMED OUT"; fi
  printf '%-9s %-9s %4d s  %s\n' "$stage" "$verdict" $((SECONDS - start)) \
    "$(tail -n 1 "$logs/$stage.log")"
  [[ $verdict == passed ]]
}

# Waits for a background job whose process id is in the variable named $1, once.
await() {
  local -n job=$1
  if [[ -z $job ]]; then return; fi
  wait "$job" || {
    echo "$1 failed:"
    tail -n 20 "$work/$1.log"
  }
  job=
}

check() {
  (($# >= 1)) || usage
  logs=$(realpath -m "$1")
  shift
  local stages=("$@") stage status=0 summary=() line binding= zoo= exporter=torchscript
  ((${#stages[@]})) || stages=(cpp python accuracy bench)
  for stage in "${stages[@]}"; do [[ -v default_seconds[$stage] ]] || usage; done
  mkdir -p "$logs" "$work"
  eval "$(exports)"
  export PYTHONUNBUFFERED=1

  if [[ ${stages[*]} =~ $stages_with_python ]]; then
    build_binding >"$work/binding.log" 2>&1 &
    binding=$!
  fi
  if [[ ${stages[*]} == *accuracy* ]]; then exporter=both; fi
  if [[ ${stages[*]} =~ accuracy|bench ]]; then
    timeout "${ZOO_SECONDS:-240}" "$python" -m bench.models.zoo --out "$work/zoo" --exporter $exporter \
      --jobs "$cores" ${ZOO_ARGS:-} >"$work/zoo.log" 2>&1 &
    zoo=$!
  fi
  for stage in "${stages[@]}"; do
    if [[ $stage =~ $stages_with_python ]]; then await binding; fi
    if [[ $stage =~ accuracy|bench ]]; then await zoo; fi
    rm -f "$work/$stage.report"
    line=$(run_stage "$stage") || status=1
    if [[ -e $work/$stage.report ]]; then cat "$work/$stage.report"; fi
    echo "$line" >&2
    summary+=("$line")
  done
  printf '%s\n' "" "Logs are in $logs." "${summary[@]}"
  return $status
}

command=${1:-}
shift || usage
if [[ $command =~ ^(check|env)$ && ! -e $kit/libingot.so ]]; then
  echo "$kit is empty: run scripts/gpu_kit.sh pack where Ingot was built" >&2
  exit 1
fi
case $command in
  pack) pack "$@" ;;
  check) check "$@" ;;
  env) build_binding >&2 && exports ;;
  *) usage ;;
esac
