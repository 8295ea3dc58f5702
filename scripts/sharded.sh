#!/usr/bin/env bash
# Runs a GoogleTest command in JOBS parts at once.
set -euo pipefail
jobs=${JOBS:-$(nproc)}
seq 0 $((jobs - 1)) |
  xargs -P "$jobs" -I % env GTEST_TOTAL_SHARDS="$jobs" GTEST_SHARD_INDEX=% "$@" --gtest_brief=1
