.PHONY: bench bench-layers bench-networks bench-gradients bench-wire bench-overload bench-has-wrk \
    bench-awkward bench-builds bench-files bench-filters bench-ops tune

# Peers get their best: glibc keeps freed memory, and OpenBLAS picks its own kernels. OpenMP's
# threads spin within a turn, and not into the next contender's.
BENCH_PYTHON = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(TEST_ENV) \
    MALLOC_TRIM_THRESHOLD_=8589934592 MALLOC_MMAP_THRESHOLD_=8589934592 \
    KMP_BLOCKTIME=5 GOMP_SPINCOUNT=100000 PYTHONPATH=tests:clients/python/src \
    $$(tests/bench/peers-env.sh)/bin/python

bench: ## Time layers, networks, files, filters and the wire beside the peers, and draw docs/performance.svg
	@$(MAKE) --no-print-directory bench-layers
	@$(MAKE) --no-print-directory bench-awkward
	@$(MAKE) --no-print-directory bench-networks BENCH_ARGS='--chart docs/performance.svg'
	@$(MAKE) --no-print-directory bench-files
	@$(MAKE) --no-print-directory bench-filters
	@$(MAKE) --no-print-directory bench-gradients
	@$(MAKE) --no-print-directory bench-ops
	@$(MAKE) --no-print-directory bench-wire
	@$(MAKE) --no-print-directory bench-overload

bench-has-wrk:
	@command -v wrk >/dev/null || \
	    { echo "wrk is missing: run 'deploy/install-deps.sh wrk'." >&2; exit 1; }

bench bench-wire: bench-has-wrk
bench-layers: $(BUILD)/tests/bench/peak
bench-files: $(BUILD)/convctl
bench-ops: $(BUILD)/convctl $(BUILD)/libconvd.so.0
bench-layers bench-awkward bench-builds bench-files bench-filters bench-networks bench-gradients bench-wire \
    bench-ops: bench-%: $(BUILD)/convd
	@$(BENCH_PYTHON) -m bench.$* $(BENCH_ARGS)

tune: $(BUILD)/tests/bench/kernel_time ## Fit the kernels' costs to this machine
	@$(BENCH_PYTHON) -m bench.tune $(BENCH_ARGS)

bench-overload: $(BUILD)/convd $(BUILD)/tests/bench/many_workers
	@$(BENCH_PYTHON) -m bench.overload $(BENCH_ARGS)
	@$(BUILD)/tests/bench/many_workers

$(BUILD)/tests/bench/many_workers: $(BUILD)/obj/tests/bench/many_workers.o $(CORE)
$(BUILD)/tests/bench/kernel_time: $(BUILD)/obj/tests/bench/kernel_time.o $(UNIT_SUPPORT) $(CORE)
$(BUILD)/tests/bench/peak: $(call objects_of,tests/bench/peak_main.c tests/bench/peak.simd.c) \
    $(UNIT_SUPPORT) $(CORE)
$(BUILD)/tests/bench/kernel_time $(BUILD)/tests/bench/peak $(BUILD)/tests/bench/many_workers:
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(DAEMON_LIBS)
