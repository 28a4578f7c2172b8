# `make help` lists the targets.

PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
VERSION := $(shell sed -n 's/.*CONVD_VERSION "\(.*\)"/\1/p' src/base/version.h)

# SANITIZE=address (with UBSan, and poisoned buffers) or SANITIZE=thread builds in its own folder.
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
SANITIZE_address := -fsanitize=address,undefined -fno-sanitize-recover=all -DCONVD_POISON
SANITIZE_thread := -fsanitize=thread
SANITIZE_FLAGS = $(if $(SANITIZE),$(SANITIZE_$(SANITIZE)) -O1 -g1 -DSIMD_COMPACT)

# The instruction sets that each *.simd.c file is compiled for. "emulated512" in place of "avx512"
# runs the 512-bit kernels on any processor, for testing.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ISAS ?= generic $(if $(filter x86_64,$(MACHINE)),avx2 avx512) $(if $(filter aarch64,$(MACHINE)),neon)
ISA_FLAGS_generic := -DSIMD_GENERIC
ISA_FLAGS_neon := -DSIMD_NEON
ISA_FLAGS_avx2 := -DSIMD_AVX2 -mavx2 -mfma -mbmi -mpopcnt
ISA_FLAGS_avx512 := -DSIMD_AVX512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mbmi -mpopcnt
ISA_FLAGS_emulated512 := -DSIMD_AVX512 -DSIMD_EMULATED -DSIMD_COMPACT -Wno-psabi
TYPE_FLAGS_f64 := -DSIMD_F64
SIMD_VARIANTS := $(foreach isa,$(ISAS),$(isa)_f32 $(isa)_f64)
simd_flags = $(ISA_FLAGS_$(word 1,$(subst _, ,$1))) $(TYPE_FLAGS_$(word 2,$(subst _, ,$1))) \
    -DSIMD_SUFFIX=$(subst emulated,avx,$1)

MEDIA_PACKAGES := libjpeg libpng libisal libtiff-4 libexif sndfile libzip zlib
DAEMON_PACKAGES := libmicrohttpd jansson $(MEDIA_PACKAGES)
REQUIRED_PACKAGES = $(DAEMON_PACKAGES) $(CLIENT_PACKAGES)
package_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags $1))
package_libs = $(shell $(PKG_CONFIG) --silence-errors --libs $1)

ifeq ($(shell $(PKG_CONFIG) --exists openblas 2>/dev/null && echo found),found)
OPENBLAS_CFLAGS ?= $(call package_cflags,openblas)
OPENBLAS_LIBS ?= $(call package_libs,openblas)
else
# As on Fedora, whose plain libopenblas is the serial build, and libopenblasp the threaded one.
OPENBLAS_CFLAGS ?= -isystem /usr/include/openblas
OPENBLAS_LIBS ?= -lopenblas$(if $(filter /%,$(shell $(CC) -print-file-name=libopenblasp.so)),p)
endif

IS_CLANG := $(findstring clang,$(shell $(CC) --version))
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 $(if $(WERROR),-Werror)
# Contraction is off so that results don't depend on which products a compiler chooses to fuse.
COMMON_FLAGS := -D_GNU_SOURCE -Isrc -Iinclude -pthread -fPIC -fvisibility=hidden \
    -ffp-contract=off $(WARNINGS) $(call package_cflags,$(DAEMON_PACKAGES)) $(OPENBLAS_CFLAGS)
COMPILE = $(CC) -std=c11 $(COMMON_FLAGS) $(CPPFLAGS) $(CFLAGS) $(FILE_FLAGS) $(SANITIZE_FLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS) -Wl,--as-needed
# libcsv has no pkg-config file.
MEDIA_LIBS = $(call package_libs,$(MEDIA_PACKAGES)) -lcsv
DAEMON_LIBS = $(call package_libs,$(DAEMON_PACKAGES)) $(MEDIA_LIBS) $(OPENBLAS_LIBS) -lstdc++ -lm

sources_in = $(sort $(shell find $1 -name '*.c' -o -name '*.cpp'))
objects_of = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(filter-out %.simd.c,$1))) \
    $(foreach variant,$(SIMD_VARIANTS), \
        $(patsubst %.simd.c,$(BUILD)/obj/%.$(variant).o,$(filter %.simd.c,$1)))

CORE_SOURCES := $(filter-out src/server/main.c src/device/cuda/%,$(call sources_in,src))
CORE := $(BUILD)/libcore.a

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all deps run install install-daemon clean help libraries openblas FORCE
MAKEFLAGS += --no-builtin-rules
# `make deps test` must install before it builds, so with deps the other goals get a second make.
LATER_GOALS := $(if $(filter deps,$(MAKECMDGOALS)),$(filter-out deps,$(MAKECMDGOALS)))
# A single goal uses every core, unless -j says otherwise.
ifeq ($(MAKELEVEL) $(word 2,$(MAKECMDGOALS)),0 )
MAKEFLAGS += -j$(shell nproc)
endif
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

deps: ## Install the missing system packages
	@deploy/install-deps.sh

ifneq ($(LATER_GOALS),)

.PHONY: $(LATER_GOALS) after-deps
$(LATER_GOALS): after-deps
	@:
after-deps: deps
	@$(MAKE) --no-print-directory $(JOBS) $(LATER_GOALS)

else

all: $(BUILD)/convd ## Build the daemon, convctl and the client library

run: $(BUILD)/convd ## Start the daemon; ARGS gives it flags
	$(BUILD)/convd $(ARGS)

install: install-daemon ## Install under PREFIX, honouring DESTDIR

install-daemon: $(BUILD)/convd
	install -D $< $(DESTDIR)$(PREFIX)/bin/convd

clean: ## Remove all that was built
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
	    awk -F'|' '{printf "  %-14s %s\n", $$1, $$2}'

include src/graph/onnx/onnx.mk
include src/ops/ops.mk src/server/server.mk src/device/device.mk clients/c/client.mk deploy/deploy.mk
# The container's build leaves tests/ out.
-include tests/tests.mk tests/fuzz/fuzz.mk tests/bench/bench.mk tests/gpu/gpu.mk

libraries:
	@for name in $(REQUIRED_PACKAGES); do $(PKG_CONFIG) --exists $$name || \
	    { echo "The library $$name is missing: run 'make deps'." >&2; exit 1; }; done
	@$(CC) $(CPPFLAGS) -include csv.h -E -x c /dev/null >/dev/null 2>&1 || \
	    { echo "The library libcsv is missing: run 'make deps'." >&2; exit 1; }

$(BUILD)/convd: $(BUILD)/obj/src/server/main.o $(DRIVER) $(CORE) $(BUILD)/driver
	$(LINK) -o $@ $(filter %.o %.a,$^) $(DAEMON_LIBS) $(DRIVER_LIBS)

# Where pkg-config can't say whether OpenBLAS is there, the compiler can.
$(BUILD)/obj/src/kernels/blas.o: | openblas
openblas:
	@$(CC) $(OPENBLAS_CFLAGS) $(CPPFLAGS) -include cblas.h -E -x c /dev/null >/dev/null 2>&1 || \
	    { echo "OpenBLAS is missing: run 'make deps', or set OPENBLAS_CFLAGS and OPENBLAS_LIBS." >&2; \
	    exit 1; }

$(CORE): $(call objects_of,$(CORE_SOURCES))
	@rm -f $@
	@$(AR) qcs $@ $^

# Rewrites the target only when the text changes, which then rebuilds all that depends on it.
remember = mkdir -p $(@D) && { echo '$1' | cmp -s - $@ || echo '$1' >$@; }

SETTINGS := $(COMPILE) $(LDFLAGS) $(ISAS) $(DAEMON_PACKAGES) $(OPENBLAS_LIBS)
$(BUILD)/settings: FORCE | libraries
	@$(call remember,$(SETTINGS))

$(BUILD)/obj/src/kernels/kernels.o: FILE_FLAGS = $(shell echo $(ISAS:%=-DHAVE_%) | tr a-z A-Z)
# -O2 alone leaves loops of unknown length scalar.
$(foreach folder,tensor kernels codec/media,$(BUILD)/obj/src/$(folder)/%.o): COMMON_FLAGS += -ftree-vectorize

$(BUILD)/obj/%.o: %.c $(BUILD)/settings
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.cpp $(BUILD)/settings
	@mkdir -p $(@D)
	@echo "  CXX $<"
	@$(CXX) -std=c++17 $(COMMON_FLAGS) $(CPPFLAGS) $(CXXFLAGS) $(SANITIZE_FLAGS) -MMD -MP -c -o $@ $<

# Tracking variables through unrolled loops, for the debugger, would double the build time.
# UNROLL is a hint, but Clang warns of each loop that it leaves rolled.
COMPILE_SIMD = $(COMPILE) $(if $(filter -g,$(CFLAGS)),-g1) $(if $(IS_CLANG),-Wno-pass-failed)

# Parsing x86's intrinsics takes longer than compiling most kernels, so it is done once.
PRECOMPILED_ISAS ?= avx2 avx512
intrinsics_of = $(patsubst %,$(BUILD)/obj/intrinsics.%.h, \
    $(filter $(PRECOMPILED_ISAS),$(firstword $(subst _, ,$1))))

$(BUILD)/obj/intrinsics.%.h: $(BUILD)/settings
	@mkdir -p $(@D)
	@echo '#include <immintrin.h>' >$@
	@$(COMPILE_SIMD) $(ISA_FLAGS_$*) -x c-header -o $@.gch $@

define simd_rule
$$(BUILD)/obj/%.$1.o: %.simd.c $$(BUILD)/settings $(call intrinsics_of,$1)
	@mkdir -p $$(@D)
	@echo "  CC  $$< ($1)"
	@$$(COMPILE_SIMD) $(call simd_flags,$1) $(addprefix -include ,$(call intrinsics_of,$1)) \
	    -MMD -MP -c -o $$@ $$<
endef
$(foreach variant,$(SIMD_VARIANTS),$(eval $(call simd_rule,$(variant))))

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
