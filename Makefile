# Short commands over CMake. Each installs the Debian packages that it lacks, and writes only under build/.
#
#   make            the three programs, in build/bin
#   make demo       compile a small model, link it into a C program and classify digits
#   make test       every test
#   make ports      the tests that need Wine, MinGW, Rust or Go, which make test skips without them
#   make lint       clang-format, clang-tidy, ruff and mypy
#   make coverage   line coverage of the C source
#   make random     GRAPHS random graphs from SEED, against the interpreter and onnxruntime
#   make fuzz       the libFuzzer targets
#   make bench      time the benchmark models beside onnxruntime and OpenVINO
#   make operators  time every ONNX operator beside them
#   make zoo        check the zoo of real architectures against onnxruntime
#   make classical  check and time exports of scikit-learn, XGBoost and LightGBM
#   make language-model  time SmolLM2 beside llama.cpp and onnxruntime

BUILD_PACKAGES = gcc libc6-dev cmake ninja-build pkgconf llvm-19-dev libprotobuf-c-dev protobuf-c-compiler \
                 libcjson-dev libpng-dev libjpeg-dev libexif-dev libzip-dev libstb-dev
TEST_PACKAGES = libcmocka-dev python3-venv g++ clang-14 clang-19 libclang-rt-19-dev lld-19 graphviz nodejs qemu-user qemu-system-arm \
                gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
                gcc-riscv64-linux-gnu libc6-dev-riscv64-cross gcc-arm-none-eabi libnewlib-arm-none-eabi \
                dpkg-dev file git groff-base
PORT_PACKAGES = gcc-mingw-w64-x86-64-win32 wine wine64 rustc golang-go
LINT_PACKAGES = git libcmocka-dev python3-venv clang-format-19 clang-tidy-19

JOBS ?= $(shell nproc)
GRAPHS ?= 10000
SEED ?= 0
# The pinned versions are those for Debian's Python, which need not be the first on the PATH.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
VENV ?= build/venv
# The tests load onnxruntime, which would report its use.
export ORT_DISABLE_TELEMETRY = 1

NEED = @sh cmake/need-packages.sh
# $(call build,FOLDER,OPTIONS,TARGETS)
build = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(CMAKE_FLAGS) $(2) && cmake --build $(1) -j $(JOBS) -t $(3)
# $(call unit_tests,FOLDER) runs the programs, and adds up the tests in them.
unit_tests = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error && \
             awk '/^\[       OK \]/ { n++ } END { print n " unit tests passed in $(1)" }' $(1)/Testing/Temporary/LastTest.log
PYTEST = $(VENV)/bin/python -m pytest -q -n $(JOBS) --dist worksteal
sources = git ls-files -co --exclude-standard $(1)

.PHONY: all demo test test-tools ports lint coverage random fuzz bench operators zoo classical language-model clean
.NOTPARALLEL:

all:
	$(NEED) $(BUILD_PACKAGES)
	$(call build,build,,all)

demo: all
	@mkdir -p build/demo
	build/bin/nncc -emit-obj -o build/demo/digits.o examples/digits/digits.onnx
	$(CC) -Ibuild/demo -o build/demo/classify examples/digits/classify.c build/demo/digits.o -lm
	build/demo/classify examples/digits/samples.txt

$(VENV)/%.installed: requirements/%.txt requirements/versions.txt
	$(NEED) python3-venv
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --disable-pip-version-check -r $< -c requirements/versions.txt
	@touch $@

test-tools:
	$(NEED) $(BUILD_PACKAGES) $(TEST_PACKAGES)

test: test-tools $(VENV)/test.installed
	$(call build,build,,all unit-tests)
	$(call unit_tests,build)
	$(call build,build/sanitize,-DNNCC_SANITIZE=address$(,)undefined -DCMAKE_BUILD_TYPE=Debug,unit-tests)
	$(call unit_tests,build/sanitize)
	$(PYTEST) --durations=10

ports: all test-tools $(VENV)/test.installed
	$(NEED) $(PORT_PACKAGES)
	$(PYTEST) tests/deploy/test_windows.py tests/deploy/test_recipes.py

# Programs that stand for a user's are not in the build. Those for a board compile only with its own headers, and
# the chat and the voice only with their models'.
CLIENTS = $(shell $(call sources,'bench/*.c' 'examples/*.c' 'tests/*.c' $(addprefix :!tests/,unit fuzz random)))
NEED_HEADERS = examples/chat/% examples/firmware/% examples/speak/% tests/deploy/%
TIDY = clang-tidy-19 --quiet --extra-arg=-fno-caret-diagnostics
# These need the header of a model with a range.
NEED_HEADERS += examples/search/% tests/compatibility/ranged_client.c

lint: $(VENV)/lint.installed
	$(NEED) $(BUILD_PACKAGES) $(LINT_PACKAGES)
	$(call build,build,,all)
	@mkdir -p build/lint
	for name in digits net; do build/bin/nncc -emit-c -name $$name -o build/lint/$$name.c examples/digits/digits.onnx; done
	build/bin/nncc -emit-c -dim N=1 -threads=2 -o build/lint/dense.c tests/compatibility/dense.onnx
	build/bin/nncc -emit-bundle=build/lint tests/compatibility/scale.onnx
	$(call sources,'*.c' '*.h' '*.cpp') | xargs clang-format-19 --dry-run --Werror
	$(TIDY) $(filter-out $(NEED_HEADERS),$(CLIENTS)) -- -std=c11 -I. -isystem build/lint -isystem /usr/include/stb
	@echo clang-tidy on the rest
	@$(call sources,'*.c' $(addprefix :!,$(CLIENTS))) | xargs -P $(JOBS) -n 1 $(TIDY) -p build
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(call sources,'*.py' ':!tests') | xargs $(VENV)/bin/mypy

coverage: test-tools $(VENV)/test.installed $(VENV)/coverage.installed
	$(call build,build/coverage,-DCMAKE_BUILD_TYPE=Debug -DNNCC_COVERAGE=ON,all unit-tests)
	find build/coverage -name '*.gcda' -delete
	$(call unit_tests,build/coverage)
	NNCC_BUILD=build/coverage $(PYTEST) --ignore tests/deploy/test_packages.py # which runs builds of its own
	$(VENV)/bin/gcovr build/coverage -j $(JOBS) --exclude tests/ --exclude build/ --merge-mode-functions=separate \
	    --gcov-ignore-parse-errors=all --txt --html-details build/coverage/index.html --fail-under-line 90

random: test-tools $(VENV)/test.installed
	$(call build,build,,guarded-run)
	PYTHONPATH=tests $(VENV)/bin/python tests/random/campaign.py build/random --count $(GRAPHS) --seed $(SEED) --jobs $(JOBS) $(RANDOM_FLAGS)

fuzz: test-tools $(VENV)/test.installed
	$(call build,build,,all unit-tests)
	$(call build,build/fuzz,-DCMAKE_C_COMPILER=clang-19 -DNNCC_SANITIZE=fuzzer-no-link$(,)address$(,)undefined,fuzzers)
	PYTHONPATH=tests $(VENV)/bin/python tests/fuzz/run.py build/fuzz $(FUZZ_FLAGS)

bench: all $(VENV)/bench.installed
	$(VENV)/bin/python bench/export.py build/models
	$(VENV)/bin/python bench/compare.py build/models --chart docs/performance.svg

operators: all $(VENV)/bench.installed
	$(VENV)/bin/python bench/operators.py

zoo: all $(VENV)/bench.installed
	$(VENV)/bin/python bench/export.py --zoo build/zoo
	$(VENV)/bin/python bench/zoo.py build/zoo
	$(VENV)/bin/python bench/ranges.py build/ranges

language-model: all $(VENV)/language_model.installed
	$(VENV)/bin/python bench/export_language_model.py build/smollm2
	$(VENV)/bin/python bench/language_model.py build/smollm2
	$(VENV)/bin/python bench/language_model.py build/smollm2 --threads 2
	$(VENV)/bin/python bench/language_model.py build/smollm2 --weights q8
	$(VENV)/bin/python bench/language_model.py build/smollm2 --forms
	$(VENV)/bin/python bench/language_model.py build/smollm2 --text /usr/share/common-licenses/GPL-3
	$(VENV)/bin/python bench/decoder_steps.py build/smollm2

classical: all $(VENV)/bench.installed
	$(VENV)/bin/python bench/classical.py export build/classical
	$(VENV)/bin/python bench/classical.py check build/classical
	$(VENV)/bin/python bench/classical.py time build/classical

clean:
	rm -rf build

# A comma, for the arguments of $(call).
, := ,
