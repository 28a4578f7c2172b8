# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target. tests/fuzz/inputs/NAME holds its seeds and every
# input that once found a fault; `make test` replays them without libFuzzer.
.PHONY: fuzz fuzz-run test-fuzz-inputs

FUZZ_TARGETS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 60
FUZZ_CC ?= clang
FUZZ_CXX ?= clang++
SANITIZE_fuzz := $(SANITIZE_address) -fsanitize=fuzzer-no-link

fuzz: ## Fuzz each of FUZZ_TARGETS for FUZZ_SECONDS, under ASan and UBSan
	@$(MAKE) --no-print-directory SANITIZE=fuzz ISAS=generic CC='$(FUZZ_CC)' CXX='$(FUZZ_CXX)' fuzz-run

# What a run learns stays in the build folder, as does an input that finds a fault.
fuzz-run: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/fuzz_%)
	@set -e; for name in $(FUZZ_TARGETS); do \
	    mkdir -p $(BUILD)/corpus/$$name; \
	    $(BUILD)/tests/fuzz/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=120 \
	        -dict=tests/fuzz/words.dict -print_final_stats=1 -artifact_prefix=$(BUILD)/$$name- \
	        $(BUILD)/corpus/$$name $$(ls -d tests/fuzz/inputs/$$name 2>/dev/null); \
	done

$(BUILD)/tests/fuzz/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(CORE)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(CORE) $(DAEMON_LIBS)

$(BUILD)/tests/fuzz/replay_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/replay.o $(CORE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $(filter %.o,$^) $(CORE) $(DAEMON_LIBS)

$(BUILD)/obj/tests/fuzz/fuzz_answer.o: FILE_FLAGS = -Itests -Iclients/c
$(BUILD)/tests/fuzz/fuzz_answer $(BUILD)/tests/fuzz/replay_answer: \
    $(call objects_of,$(addprefix clients/c/library/,result.c failure.c))

test-unit: test-fuzz-inputs

test-fuzz-inputs: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/replay_%)
	@set -e; for name in $(FUZZ_TARGETS); do \
	    $(BUILD)/tests/fuzz/replay_$$name tests/fuzz/inputs/$$name/*; \
	done
