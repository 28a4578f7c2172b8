.PHONY: generate

# The daemon embeds the document, so it is linked again afterwards.
generate: $(BUILD)/convd ## Rewrite the OpenAPI document, the op reference and the Python methods from the op table
	$(PYTHON) api/generate.py $<
	@$(MAKE) --no-print-directory $<

$(BUILD)/tests/unit/test_slabs: TEST_LDFLAGS = -Wl,--wrap=slab_cut_make
