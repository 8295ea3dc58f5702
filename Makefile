# `make demo` and `make test` first install whatever is missing: Debian or Ubuntu packages, and
# Python packages into .venv. CUDA is used if it is there.
#
#   make                       build/ingot, build/libingot.so and the package in build/python
#   make demo [MODEL=x.onnx]   optimise, save, reload, run and time a model
#   make test                  the C++ and Python tests
#   make mutations             load 10,000 damaged engines under AddressSanitizer
#   make lint                  clang-format, clang-tidy, ruff and mypy

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

VENV := $(CURDIR)/.venv
export PATH := $(abspath $(BUILD)):$(VENV)/bin:$(PATH)
export PYTHONPATH := $(abspath $(BUILD))/python

.PHONY: all configure demo test mutations lint clean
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

mutations:
	@scripts/install.sh build
	cmake -S . -B $(BUILD)/asan -G Ninja --log-level=NOTICE -DINGOT_TESTS=ON -DINGOT_CUDA=OFF \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=address"
	cmake --build $(BUILD)/asan --parallel $(JOBS) --target ingot_mutations
	ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=1024 INGOT_MUTATIONS=10000 \
	  $(BUILD)/asan/tests/ingot_mutations

lint: configure
	@scripts/install.sh test lint
	scripts/format.sh --check
	"$(VENV)/bin/ruff" format --check
	"$(VENV)/bin/ruff" check
	"$(VENV)/bin/mypy"
	scripts/tidy.sh $(BUILD)

clean:
	rm -rf $(BUILD) dist
