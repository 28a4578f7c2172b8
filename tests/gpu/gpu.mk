.PHONY: test-cuda gpu-check

# Two more daemons: the CUDA build, and the same calls made to a mock of NVIDIA's libraries.
CUDA_MOCK := $(call objects_of,$(wildcard tests/gpu/mock/*.c))
$(CUDA_MOCK): FILE_FLAGS = -Itests $(CUDA_INCLUDES)
$(CUDA_MOCK): | cuda-toolkit

$(BUILD)/cuda/convd: $(BUILD)/obj/src/server/main.o $(CUDA_DRIVER) $(CORE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(DAEMON_LIBS) $(CUDA_LIBS)

$(BUILD)/mock-cuda/convd: $(BUILD)/obj/src/server/main.o $(CUDA_CALLS) $(CUDA_MOCK) $(CORE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(DAEMON_LIBS)

test-cuda: $(BUILD)/mock-cuda/convd gpu-check ## Test the CUDA build as far as it goes with no GPU
	$(TEST_ENV) $(PYTHON) -m pytest tests/gpu $(PYTEST_ARGS)

gpu-check: $(BUILD)/cuda/convd ## Prepare a folder that checks and times the CUDA build on a GPU
	@tests/gpu/prepare.sh $< $(BUILD)/gpu-check
