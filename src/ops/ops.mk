.PHONY: generated

generated: $(BUILD)/convd ## Rewrite api/openapi.json and the op reference from the op table
	python3 api/generate.py $<

$(BUILD)/tests/unit/test_slabs: TEST_LDFLAGS = -Wl,--wrap=slab_cut_make
