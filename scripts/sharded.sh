#!/usr/bin/env bash
# Runs a GoogleTest command in JOBS parts at once. A part fails after LIMIT, if that is set.
set -euo pipefail
jobs=${JOBS:-$(nproc)}

run_part() {
  local log status=0
  log=$(mktemp)
  GTEST_TOTAL_SHARDS=$jobs GTEST_SHARD_INDEX=$1 timeout --foreground "${LIMIT:-0}" "${@:2}" \
    >"$log" 2>&1 || status=$?
  if ((status == 0)); then
    grep -E '^\[(=+|  PASSED  )\] [0-9]|^\[  SKIPPED \] [0-9]' "$log"
  else
    # The last test that started is the one that hung or crashed.
    grep -vE '^\[( RUN +| +OK |-+|  SKIPPED )\]|: Skipped|^\s*$' "$log" | uniq
    echo "Part $1 ended with status $status, at $(grep -F '[ RUN ' "$log" | tail -n 1)"
  fi
  rm "$log"
  return "$status"
}

export jobs
export -f run_part
seq 0 $((jobs - 1)) | xargs -P "$jobs" -I % bash -c 'run_part "$@"' run_part % "$@"
