.PHONY: install-daemon-manual soak

include src/server/playground/playground.mk

# libsystemd is optional. SYSTEMD=no leaves it out even where it is installed.
SYSTEMD ?= $(shell $(PKG_CONFIG) --exists libsystemd && echo yes)
DAEMON_PACKAGES += gnutls $(if $(filter yes,$(SYSTEMD)),libsystemd)
COMMON_FLAGS += $(if $(filter yes,$(SYSTEMD)),-DHAVE_SYSTEMD)

# Compiler caches don't notice when a file that the assembler includes changes.
$(BUILD)/obj/src/server/routes/assets.o: export CCACHE_DISABLE = 1
$(BUILD)/obj/src/server/routes/assets.o: FILE_FLAGS = -DPLAYGROUND_FILE='"$(BUILD)/playground.html"' -fno-lto
$(BUILD)/obj/src/server/routes/assets.o: api/openapi.json clients/js/convd.js $(BUILD)/playground.html

$(BUILD)/convd.1: $(BUILD)/convd src/server/config/man.awk
	@$< --help | awk -v version=$(VERSION) -f src/server/config/man.awk \
	    -v date="$$(date -u -d "@$${SOURCE_DATE_EPOCH:-$$(date +%s)}" +%F)" >$@

install: install-daemon-manual

install-daemon-manual: $(BUILD)/convd.1
	install -D -m 644 $< $(DESTDIR)$(PREFIX)/share/man/man1/convd.1

soak: $(BUILD)/convd ## Check that memory, threads and descriptors stay flat under mixed load
	$(TEST_ENV) PYTHONPATH=tests $(PYTHON) -m bench.soak $(SOAK_ARGS)

FALLIBLE := malloc calloc realloc reallocarray aligned_alloc posix_memalign strdup \
    open_memstream scandir free mmap pthread_create MHD_add_response_header

test-integration: $(BUILD)/tests/convd-fallible

$(BUILD)/tests/convd-fallible: $(BUILD)/obj/src/server/main.o $(BUILD)/obj/tests/faults/allocator.o $(CORE)
	@mkdir -p $(@D)
	@$(LINK) $(FALLIBLE:%=-Wl,--wrap=%) -o $@ $^ $(DAEMON_LIBS)
