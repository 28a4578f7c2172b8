# CUDA=1 links the CUDA driver ahead of the core, whose no_driver.c is then left out. Nothing else
# is compiled differently.
NVCC ?= nvcc
CUDA_HOME ?= $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v $(NVCC))))
HAVE_CUDA := $(wildcard $(CUDA_HOME)/include/cuda_runtime_api.h)
# Code for these GPUs, and for later ones a form that their driver compiles.
CUDA_ARCHS ?= 75 80 90

CUDA_INCLUDES := $(if $(HAVE_CUDA),-isystem $(CUDA_HOME)/include)
CUDA_CALLS := $(call objects_of,$(wildcard src/device/cuda/*.c))
CUDA_DRIVER := $(CUDA_CALLS) $(BUILD)/obj/src/device/cuda/launch.o
CUDA_LIBS := -L$(CUDA_HOME)/lib64 -lcudnn -lcublas -lcudart_static -ldl -lrt
DRIVER := $(if $(filter 1,$(CUDA)),$(CUDA_DRIVER))
DRIVER_LIBS := $(if $(DRIVER),$(CUDA_LIBS))

.PHONY: cuda-toolkit

cuda-toolkit:
	@test -n "$(HAVE_CUDA)" || \
	    { echo "The CUDA toolkit is missing: put nvcc on PATH, or set NVCC." >&2; exit 1; }

$(BUILD)/driver: FORCE
	@$(call remember,$(DRIVER))

$(CUDA_DRIVER): | cuda-toolkit
$(CUDA_CALLS): FILE_FLAGS = $(CUDA_INCLUDES)

$(BUILD)/obj/%.o: %.cu $(BUILD)/settings
	@mkdir -p $(@D)
	@echo "  CU  $<"
	@$(NVCC) -O2 -std=c++17 -Isrc --fmad=false -Xcompiler -fPIC,-Wall,-Wextra \
	    $(if $(WERROR),-Werror all-warnings) -MMD -MP -c -o $@ $< \
	    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	    -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))
