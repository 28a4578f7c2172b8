.PHONY: test test-unit test-integration test-threads test-neon test-wide test-gcc11 \
    test-clang test-peers test-deploy test-packages tidy lint

# The first Python that has the test libraries; `make deps` installs them for the system's.
PYTHON ?= $(shell for python in python3 /usr/bin/python3; do \
    $$python -c 'import numpy, pytest' 2>/dev/null && break; done; echo $$python)
PEERS_BIN = $$(tests/support/peers-env.sh)/bin
TEST_ENV = TEST_BUILD=$(BUILD) TEST_SANITIZER=$(SANITIZE)

UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(BUILD)/tests/libsupport.a

$(BUILD)/obj/tests/%.o: FILE_FLAGS = -Itests

$(UNIT_SUPPORT): $(call objects_of,$(wildcard tests/support/*.c))
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

# A test that sets TEST_LDFLAGS for itself can wrap symbols.
$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(CORE)
	@$(PKG_CONFIG) --exists cmocka || \
	    { echo "The library cmocka is missing: run 'make deps'." >&2; exit 1; }
	@mkdir -p $(@D)
	@$(LINK) $(TEST_LDFLAGS) -o $@ $^ $(DAEMON_LIBS) $(call package_libs,cmocka)

test: test-integration test-unit ## Run the unit and integration tests

test-unit: $(UNIT_TESTS:%=%.run) ## Run the unit tests and the kernel harness

# Several run at once, so each prints when it is done.
$(BUILD)/tests/unit/%.run: $(BUILD)/tests/unit/% FORCE
	@output=$$($< 2>&1); status=$$?; printf '%s\n' $< "$$output"; exit $$status

INTEGRATION_TESTS ?= tests/integration
test-integration: all ## Test the real daemon; PYTEST_ARGS narrows the run
	$(TEST_ENV) $(PYTHON) -m pytest $(INTEGRATION_TESTS) $(PYTEST_ARGS)

THREAD_UNIT_TESTS := $(patsubst %,$(BUILD)/tests/unit/test_%.run,pool queue)
THREAD_TESTS := $(patsubst %,tests/integration/test_%.py,concurrency executables overload)
test-threads: $(BUILD)/convd $(THREAD_UNIT_TESTS) ## Run the concurrent tests, for SANITIZE=thread
	$(TEST_ENV) $(PYTHON) -m pytest $(THREAD_TESTS) $(PYTEST_ARGS)

# The kernels alone, with no library but libc, for instruction sets that this processor lacks.
HARNESS_SOURCES := $(addprefix src/base/,cpu.c error.c text.c) \
    $(filter-out src/kernels/blas.c,$(call sources_in,src/tensor src/sched src/kernels tests/cross)) \
    $(addprefix tests/support/,conv_bounds.c conv_case.c conv_check.c conv_data.c guarded.c pooling_check.c)

$(BUILD)/tests/harness: $(call objects_of,$(HARNESS_SOURCES))
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -lm

test-neon: ## Cross-compile the kernel harness for aarch64 and run it under qemu-user
	@$(MAKE) --no-print-directory BUILD=build/aarch64 CC=aarch64-linux-gnu-gcc ISAS=neon \
	    DAEMON_PACKAGES= CFLAGS=-O2 LDFLAGS=-static build/aarch64/tests/harness
	CASES=200 MAX_MFLOP=2 qemu-aarch64 build/aarch64/tests/harness

test-wide: ## Run the kernel harness at AVX-512's width, on any processor
	@$(MAKE) --no-print-directory BUILD=build/wide ISAS=emulated512 CFLAGS=-O1 \
	    build/wide/tests/harness
	CASES=400 MAX_MFLOP=6 build/wide/tests/harness

# Ubuntu 22.04's versions. pytest 6 needs pkg_resources.
OLDEST_PYTHON := python=3.10 numpy=1.21 pytest=6 'setuptools<70'
HTTP_TESTS := $(patsubst %,tests/integration/test_%.py,http access bodies drain limits)

test-gcc11: ## Build with GCC 11, and test with Ubuntu 22.04's Python, from conda-forge
	@deploy/install-deps.sh gcc-11 g++-11
	@env=$$(tests/support/conda-env.sh oldest $(OLDEST_PYTHON)) && \
	    $(MAKE) --no-print-directory BUILD=build/gcc11 CC=gcc-11 CXX=g++-11 CFLAGS=-O2 \
	    PYTHON=$$env/bin/python test-integration

# Clang is slow to unroll the kernels, and finds the same faults without.
test-clang: ## Build with Clang, and test HTTP on libmicrohttpd 1.0, from conda-forge
	@deploy/install-deps.sh clang
	@env=$$(tests/support/conda-env.sh microhttpd libmicrohttpd=1.0) && \
	    export PKG_CONFIG_PATH=$$env/lib/pkgconfig && \
	    $(PKG_CONFIG) --atleast-version=1.0 libmicrohttpd && \
	    $(MAKE) --no-print-directory BUILD=build/clang CC=clang CXX=clang++ \
	    CFLAGS="-O1 -DSIMD_COMPACT" \
	    LDFLAGS=-Wl,-rpath,$$env/lib INTEGRATION_TESTS='$(HTTP_TESTS)' test-integration

test-peers: all ## Compare with PyTorch and ONNX, installing them first
	@deploy/install-deps.sh git nodejs chromium chromium-driver
	$(TEST_ENV) $(PEERS_BIN)/python -m pytest tests/peers $(PYTEST_ARGS)

test-deploy: all ## Check the systemd, HAProxy, Kubernetes, Compose and Prometheus files
	@deploy/install-deps.sh systemd strace haproxy prometheus
	$(TEST_ENV) $(PEERS_BIN)/python -m pytest tests/deploy $(PYTEST_ARGS)

test-packages: ## Build the wheel, the Debian packages and the image, and try each; needs root
	@deploy/install-deps.sh debootstrap buildah lintian
	$(TEST_ENV) $(PYTHON) -m pytest tests/packages $(PYTEST_ARGS)

FILES ?= $(filter-out $(if $(HAVE_CUDA),,src/device/cuda/% tests/gpu/%), \
    $(filter %.c,$(call sources_in,src clients tests)))
TIDY_FLAGS = -std=c11 $(COMMON_FLAGS) $(FILE_FLAGS) -Itests -Iclients/c $(call package_cflags,$(CLIENT_PACKAGES)) \
    $(CUDA_INCLUDES) -DHAVE_GENERIC $(call simd_flags,$(if $(filter x86_64,$(MACHINE)),avx2,generic)_f32)
# The analyser's default budget spends most of its time on paths through unrolled loops.
TIDY_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=20000

tidy: ## Run clang-tidy on FILES, or on all C
	@echo $(FILES) | xargs -n 1 -P $$(nproc) sh -c \
	    'clang-tidy --quiet "$$0" -- $(TIDY_FLAGS) $(TIDY_BUDGET) -fno-caret-diagnostics'

all_files = $(shell find src include clients deploy tests -name '$1' -not -path '*/build/*')

lint: tidy ## Run the formatters' checks, the linters and the type checkers
	@clang-format --dry-run --Werror $(call all_files,*.[ch]) $(call all_files,*.cpp) $(call all_files,*.cu)
	shellcheck .ci/run $(call all_files,*.sh)
	$(PEERS_BIN)/ruff format --check .
	$(PEERS_BIN)/ruff check .
	$(PEERS_BIN)/mypy --strict api deploy/wheel
	bin=$(PEERS_BIN) && cd clients/python && $$bin/mypy
	@set -e; for project in $(call all_files,tsconfig.json); do echo tsc -p $$project; \
	    tsc -p $$project; done
