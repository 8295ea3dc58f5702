#!/usr/bin/env bash
# Leaves one wheel in dist/ that serves every Python from 3.12 on, through Python's stable ABI.
# PYTHON names the interpreter to build with. auditwheel checks the wheel, and tags it with the
# oldest glibc that it runs on, so build on the oldest system that you want to serve.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
if ! "$python" -c 'import sys; exit(sys.version_info < (3, 12))'; then
  echo "The wheel needs Python 3.12 or later; name one with PYTHON=..." >&2
  exit 1
fi

work=$PWD/build/wheel
"$python" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
pip install -q --disable-pip-version-check auditwheel patchelf
rm -rf "$work/unchecked"
pip wheel --disable-pip-version-check --no-deps --wheel-dir "$work/unchecked" \
  --config-settings wheel.py-api=cp312 .
auditwheel repair --wheel-dir dist "$work"/unchecked/*.whl
