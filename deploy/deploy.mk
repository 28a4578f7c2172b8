.PHONY: install-units dist deb

UNITDIR ?= $(PREFIX)/lib/systemd/system
ARCHIVE := $(BUILD)/convd-$(VERSION).tar.gz
DIST_FILES := Makefile README.md LICENSE api clients deploy docs include src tests \
    .ci .clang-format .clang-tidy .dockerignore .ruff.toml

install: install-units

install-units:
	install -D -m 644 -t $(DESTDIR)$(UNITDIR) deploy/systemd/convd.socket deploy/systemd/convd.service
	sed -i 's|^ExecStart=/usr/|ExecStart=$(PREFIX)/|' $(DESTDIR)$(UNITDIR)/convd.service

dist: ## Write a source archive into the build folder
	@mkdir -p $(BUILD)
	tar -czf $(ARCHIVE) --sort=name --owner=0 --group=0 --transform 's|^|convd-$(VERSION)/|S' \
	    --exclude=__pycache__ --exclude='.*_cache' --exclude='*.egg-info' \
	    --exclude='deploy/*/tokens' $(DIST_FILES)

deb: dist ## Build the Debian packages into the build folder's deb/
	@deploy/install-deps.sh build-essential debhelper
	deploy/debian/build.sh $(ARCHIVE) $(VERSION) $(BUILD)/deb
