$(BUILD)/tests/bench/%: $(BUILD)/obj/tests/bench/%.o $(UNIT_SUPPORT) $(CORE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(DAEMON_LIBS)
