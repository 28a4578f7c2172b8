.PHONY: install-convctl install-library

LIBDIR ?= $(PREFIX)/lib
OBJCOPY ?= objcopy
SONAME := libconvd.so.0
CLIENT_PACKAGES := libcurl jansson
LIBRARY_LIBS = $(call package_libs,$(CLIENT_PACKAGES))

LIBRARY_OBJECTS := $(call objects_of,$(wildcard clients/c/library/*.c))
# All of the daemon that a client may use. As an archive it adds only what is called.
WIRE := $(BUILD)/libwire.a

$(BUILD)/obj/clients/c/%.o: FILE_FLAGS = -Iclients/c $(call package_cflags,$(CLIENT_PACKAGES))

all: $(BUILD)/convctl $(BUILD)/$(SONAME) $(BUILD)/libconvd.a

$(WIRE): $(call objects_of,$(call sources_in,src/base src/tensor src/codec))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/convctl: $(call objects_of,$(call sources_in,clients/c/convctl)) $(LIBRARY_OBJECTS) $(WIRE)
	@echo "  LD  $@"
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS) $(MEDIA_LIBS) -lstdc++ -lm

$(BUILD)/$(SONAME): $(LIBRARY_OBJECTS) $(WIRE)
	@echo "  LD  $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME) -o $@ $^ $(LIBRARY_LIBS)

# One object whose hidden symbols are made local, so that they can't clash with a program's.
$(BUILD)/libconvd.a: $(LIBRARY_OBJECTS) $(WIRE)
	@$(CC) -r -nostdlib -o $(BUILD)/obj/libconvd.o $^
	@$(OBJCOPY) --localize-hidden $(BUILD)/obj/libconvd.o
	@rm -f $@
	@$(AR) qcs $@ $(BUILD)/obj/libconvd.o

install: install-convctl install-library

install-convctl: $(BUILD)/convctl
	install -D $< $(DESTDIR)$(PREFIX)/bin/convctl
	install -D -m 644 clients/c/convctl.1 $(DESTDIR)$(PREFIX)/share/man/man1/convctl.1

install-library: $(BUILD)/$(SONAME) $(BUILD)/libconvd.a
	install -D -m 644 include/convd/client.h $(DESTDIR)$(PREFIX)/include/convd/client.h
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $^
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libconvd.so
	sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|' clients/c/convd.pc.in | \
	    install -D -m 644 /dev/stdin $(DESTDIR)$(LIBDIR)/pkgconfig/convd.pc
