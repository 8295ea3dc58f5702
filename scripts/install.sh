#!/usr/bin/env bash
# Installs what is missing for the groups named:
# build, demo, provider, test, lint, sanitizers, windows, arm.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A system_packages=(
  [build]="g++ cmake ninja-build python3-dev python3-venv libcli11-dev libfmt-dev libgtest-dev
           libprotozero-dev libstb-dev libxxhash-dev nlohmann-json3-dev"
  [demo]="dataset-fashion-mnist"
  [test]="chromium clang"
  [windows]="g++-mingw-w64-x86-64-posix wine wine64"
  [arm]="g++-aarch64-linux-gnu qemu-user"
  [sanitizers]="clang-22 libclang-rt-22-dev llvm-22"
  [lint]="clang-format-19 clang-tidy-22 git"
)
# The linters are pinned, as each new version finds fault with code that has not changed.
declare -A python_packages=(
  [build]="nanobind>=2.10 numpy"
  [test]="jinja2 magika onnx onnxruntime onnxscript opencv-python-headless<5 pillow
          prometheus-client psutil pytest pytest-xdist rapidocr ray[data,serve] starlette
          tokenizers<1 tritonclient[http] uvicorn"
  [lint]="mypy==2.5.0 ruff==0.17.8"
)

install_system_packages() {
  if ! command -v apt-get >/dev/null; then
    (($# == 0)) || echo "Without apt, the equivalents of these are up to you: $*" >&2
    return
  fi
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update -qq
  "${apt[@]}" install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  (($#)) || return 0
  [[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
  # The first attempt needs no network, and succeeds if everything is there.
  .venv/bin/pip install -q --disable-pip-version-check --no-index "$@" 2>/dev/null && return
  echo "Installing $* into .venv" >&2
  .venv/bin/pip install -q --disable-pip-version-check "$@"
}

# PyPI has only PyTorch's CUDA build, which is a download of almost 3 GB. The CPU build comes from
# conda-forge where there is micromamba, and else from PyTorch's own index.
install_pytorch() {
  .venv/bin/python -c 'import importlib.util as u; exit(not u.find_spec("torch"))' && return
  if ! command -v micromamba >/dev/null; then
    install_python_packages --index-url https://download.pytorch.org/whl/cpu 'torch>=2.11'
    return
  fi
  local version prefix=$PWD/.venv/pytorch
  version=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
  echo "Installing PyTorch's CPU build into .venv" >&2
  micromamba create -q -y --no-pyc -p "$prefix" -c conda-forge "python=$version" \
    'pytorch=2.13=cpu_generic*'
  # That build needs conda-forge's newer C++ runtime, which must be loaded before the system's.
  printf '%s\n' "$prefix/lib/python$version/site-packages" \
    "import ctypes; ctypes.CDLL('$prefix/lib/libstdc++.so.6')" \
    >".venv/lib/python$version/site-packages/pytorch.pth"
}

# ONNX Runtime's wheel has no headers, and Debian 12 has no package.
install_onnxruntime_headers() {
  [[ -d .venv/onnxruntime/include ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Without micromamba, ONNX Runtime's headers are up to you: see docs/onnxruntime.md" >&2
    return
  fi
  echo "Installing ONNX Runtime's headers into .venv" >&2
  micromamba create -q -y --no-deps -p "$PWD/.venv/onnxruntime" -c conda-forge \
    'onnxruntime-cpp=1.24=*cpu'
}

# The tests check that an early CUDA 12 serves too.
install_cuda_12() {
  [[ -d .venv/cuda12 || $(uname -m) != x86_64 ]] && return
  echo "Installing CUDA 12's headers and NVRTC into .venv" >&2
  .venv/bin/pip install -q --disable-pip-version-check --no-deps --target .venv/cuda12 \
    nvidia-cuda-runtime-cu12==12.1.105 nvidia-cuda-nvrtc-cu12==12.4.127
}

set -o noglob  # Some names have brackets.
for group; do
  install_system_packages ${system_packages[$group]:-}
  install_python_packages ${python_packages[$group]:-}
  if [[ $group == provider ]]; then install_onnxruntime_headers; fi
  if [[ $group == test ]]; then
    install_pytorch
    install_cuda_12
    install_python_packages --no-deps silero-vad  # Or it would bring PyPI's PyTorch.
  fi
done
