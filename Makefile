# `make demo` and `make test` first install whatever is missing: Debian or Ubuntu packages, and
# Python packages into .venv. CUDA is used if it is there.
#
#   make                       build/ingot, build/libingot.so and the package in build/python
#   make demo [MODEL=x.onnx]   optimise, save, reload, run and time a model
#   make test                  the C++ and Python tests
#   make wheel [PYTHON=...]    one wheel in dist/ for every Python from 3.12 on
#   make test-windows          cross-build with MinGW-w64, and test under Wine
#   make test-arm              cross-build for AArch64, and test under qemu
#   make test-sanitized        the C++ tests under AddressSanitizer and UBSan
#   make mutations             load 10,000 damaged engines, likewise
#   make fuzz [SECONDS=900]    fuzz each parser, likewise
#   make test-threads          the tests of threads under ThreadSanitizer
#   make lint                  clang-format, clang-tidy, ruff and mypy

BUILD ?= build
export JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
# ON compiles the files of a folder together, with precompiled headers, for a fast first build.
# OFF compiles each file alone, through ccache if it is there, for fast rebuilds.
UNITY ?= ON
# Which C++ tests the sanitized and the cross builds run.
export FILTER ?= *
TARGETS ?= onnx engine darknet arrays caches shapes
SECONDS = 900

SANITIZED := ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=1024
VENV := $(CURDIR)/.venv
export PATH := $(abspath $(BUILD)):$(VENV)/bin:$(PATH)
export PYTHONPATH := $(abspath $(BUILD))/python
# CUDA 13 no longer compiles for the oldest GPUs.
WITH_NVRTC_12 = LD_LIBRARY_PATH=$(VENV)/cuda12/nvidia/cuda_nvrtc/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}

.PHONY: all configure demo wheel test test-windows test-arm test-sanitized mutations fuzz test-threads lint clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --parallel $(JOBS)

configure:
	@scripts/install.sh build $(if $(filter test lint,$(MAKECMDGOALS)),provider)
	cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) --log-level=NOTICE \
	  -DINGOT_UNITY=$(UNITY) -DINGOT_PCH=$(UNITY) \
	  -DINGOT_PYTHON=ON -DPython_EXECUTABLE="$(VENV)/bin/python" \
	  -DINGOT_TESTS=$(if $(filter test lint,$(MAKECMDGOALS)),ON,OFF) $(CMAKE_FLAGS)

demo: all
ifdef MODEL
	@mkdir -p $(BUILD)/demo
	$(BUILD)/ingot build "$(MODEL)" -o $(BUILD)/demo/model.engine
	$(BUILD)/ingot run $(BUILD)/demo/model.engine
	$(BUILD)/ingot bench $(BUILD)/demo/model.engine
else
	@scripts/install.sh demo
	"$(VENV)/bin/python" examples/demo/demo.py --out $(BUILD)/demo
endif

wheel:
	@scripts/install.sh build provider
	scripts/wheel.sh

test: all
	@scripts/install.sh demo test
	$(WITH_NVRTC_12) scripts/sharded.sh $(BUILD)/ingot_tests
	scripts/sharded.sh $(BUILD)/nvinfer_8_tests
	scripts/sharded.sh $(BUILD)/nvinfer_10_tests
	"$(VENV)/bin/python" -m pytest -q -n $(JOBS) --maxprocesses 8 --dist loadgroup

test-windows test-arm: all
	@scripts/install.sh test $(@:test-%=%)
	BUILD=$(abspath $(BUILD)) scripts/cross_test.sh $(@:test-%=%)

# Builds the target $(2) with the preset $(1).
define build_checked
	@scripts/install.sh build sanitizers
	cmake --preset $(1) --log-level=NOTICE >/dev/null
	cmake --build build/$(1) --parallel $(JOBS) --target $(2)
endef

test-sanitized:
	$(call build_checked,sanitized,ingot_tests nvinfer_10_tests)
	$(SANITIZED) scripts/sharded.sh build/sanitized/ingot_tests --gtest_filter='$(FILTER)'
	$(SANITIZED) scripts/sharded.sh build/sanitized/nvinfer_10_tests

mutations:
	$(call build_checked,sanitized,ingot_tests)
	$(SANITIZED) INGOT_MUTATIONS=10000 build/sanitized/ingot_tests --gtest_filter='MutatedEngine.*'

fuzz: all
	$(call build_checked,fuzz,ingot_fuzz)
	@scripts/install.sh test
	PYTHONPATH=$$PYTHONPATH:tests "$(VENV)/bin/python" tests/fuzz/seeds.py build/corpus
	for target in $(TARGETS); do \
	  $(SANITIZED) INGOT_FUZZ_TARGET=$$target build/fuzz/tests/ingot_fuzz -max_total_time=$(SECONDS) \
	    -timeout=60 -malloc_limit_mb=100000 -artifact_prefix=build/corpus/$$target- \
	    build/corpus/$$target || exit; \
	done

# ThreadSanitizer cannot follow a fork.
test-threads:
	$(call build_checked,threads,ingot_tests)
	build/threads/ingot_tests --gtest_brief=1 --gtest_filter='Thread*:*cpu_avx2*-*Fork*'

lint: configure
	@scripts/install.sh test lint
	scripts/format.sh --check
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/mypy"
	scripts/tidy.sh $(BUILD)

clean:
	rm -rf $(BUILD) dist
