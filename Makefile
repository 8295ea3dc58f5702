# `make demo` and `make test` first install whatever is missing: Debian or Ubuntu packages, and
# Python packages into .venv. CUDA is used if it is there.
#
#   make                       build/ingot, build/libingot.so and the package in build/python
#   make demo [MODEL=x.onnx]   optimise, save, reload, run and time a model
#   make test                  the C++ and Python tests
#   make test-windows          cross-build with MinGW-w64, and test under Wine
#   make test-arm              cross-build for AArch64, and test under qemu
#   make test-sanitized        the C++ tests under AddressSanitizer and UBSan
#   make mutations             load 10,000 damaged engines, likewise
#   make fuzz [SECONDS=900]    fuzz each parser, likewise
#   make lint                  clang-format, clang-tidy, ruff and mypy

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
# Which C++ tests the sanitized and the cross builds run.
export FILTER ?= *
TARGETS ?= onnx engine darknet arrays caches shapes
SECONDS = 900

SANITIZED := ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=1024 build/sanitized
VENV := $(CURDIR)/.venv
export PATH := $(abspath $(BUILD)):$(VENV)/bin:$(PATH)
export PYTHONPATH := $(abspath $(BUILD))/python

.PHONY: all configure demo test test-windows test-arm sanitized test-sanitized mutations fuzz lint clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --parallel $(JOBS)

configure:
	@scripts/install.sh build
	cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) --log-level=NOTICE \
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

test: all
	@scripts/install.sh demo test
	$(BUILD)/ingot_tests --gtest_brief=1
	"$(VENV)/bin/python" -m pytest -q -n $(JOBS) --maxprocesses 8 --dist loadgroup

test-windows test-arm: all
	@scripts/install.sh test $(@:test-%=%)
	BUILD=$(abspath $(BUILD)) JOBS=$(JOBS) scripts/cross_test.sh $(@:test-%=%)

sanitized:
	@scripts/install.sh build sanitizers
	cmake --preset sanitized --log-level=NOTICE >/dev/null
	cmake --build build/sanitized --parallel $(JOBS) --target ingot_tests ingot_fuzz

test-sanitized: sanitized
	$(SANITIZED)/ingot_tests --gtest_brief=1 --gtest_filter='$(FILTER)'

mutations: sanitized
	INGOT_MUTATIONS=10000 $(SANITIZED)/ingot_tests --gtest_filter='MutatedEngine.*'

fuzz: all sanitized
	@scripts/install.sh test
	PYTHONPATH=$$PYTHONPATH:tests "$(VENV)/bin/python" tests/fuzz/seeds.py build/corpus
	for target in $(TARGETS); do \
	  INGOT_FUZZ_TARGET=$$target $(SANITIZED)/tests/ingot_fuzz -max_total_time=$(SECONDS) \
	    -timeout=60 -malloc_limit_mb=100000 -artifact_prefix=build/corpus/$$target- \
	    build/corpus/$$target || exit; \
	done

lint: configure
	@scripts/install.sh test lint
	scripts/format.sh --check
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/mypy"
	scripts/tidy.sh $(BUILD)

clean:
	rm -rf $(BUILD) dist
