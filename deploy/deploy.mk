.PHONY: install-units uninstall dist deb wheel

UNITDIR ?= $(PREFIX)/lib/systemd/system
ARCHIVE := $(BUILD)/convd-$(VERSION).tar.gz
WHEEL_TOOLS := $(BUILD)/wheel-tools

install: install-units

install-units:
	install -D -m 644 -t $(DESTDIR)$(UNITDIR) deploy/systemd/convd.socket deploy/systemd/convd.service
	sed -i 's|^ExecStart=/usr/|ExecStart=$(PREFIX)/|' $(DESTDIR)$(UNITDIR)/convd.service

uninstall: ## Remove what install put under the same PREFIX; stored bundles stay
	rm -f $(addprefix $(DESTDIR)$(PREFIX)/,bin/convd bin/convctl include/convd/client.h) \
	    $(addprefix $(DESTDIR)$(PREFIX)/share/man/man1/,convd.1 convctl.1) \
	    $(addprefix $(DESTDIR)$(LIBDIR)/,$(SONAME) libconvd.so libconvd.a pkgconfig/convd.pc) \
	    $(addprefix $(DESTDIR)$(UNITDIR)/,convd.socket convd.service)
	@rmdir $(DESTDIR)$(PREFIX)/include/convd 2>/dev/null || true

dist: ## Write an archive of the tracked files into the build folder
	@command -v git >/dev/null || deploy/install-deps.sh git
	@mkdir -p $(BUILD)
	deploy/source-files.sh >$(BUILD)/source-files
	tar -czf $(ARCHIVE) --owner=0 --group=0 --transform 's|^|convd-$(VERSION)/|S' \
	    --no-recursion --null --files-from $(BUILD)/source-files

deb: dist ## Build the Debian packages into the build folder's deb/
	@deploy/install-deps.sh build-essential debhelper
	deploy/debian/build.sh $(ARCHIVE) $(VERSION) $(BUILD)/deb

$(WHEEL_TOOLS)/installed: deploy/wheel/requirements.txt
	@python3 -c 'import ensurepip' 2>/dev/null || deploy/install-deps.sh python3-venv
	python3 -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet -r $<
	@touch $@

wheel: $(BUILD)/convd $(BUILD)/convctl $(WHEEL_TOOLS)/installed ## Build a wheel that needs no root, into the build folder's wheel/
	$(WHEEL_TOOLS)/bin/python deploy/wheel/build.py $(BUILD)/wheel $(BUILD)/convd $(BUILD)/convctl
