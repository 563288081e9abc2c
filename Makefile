# GNU make. The programs work from build/bin without being installed.

VERSION = 0.2.0
PREFIX ?= /usr/local
BUILD ?= build

CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wwrite-strings -Wundef -Wvla -Wno-unused-parameter
HARDENING = -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection \
	-fcf-protection -fPIE
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -DSPACE_VERSION='"$(VERSION)"' -Ilib
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) \
	-ffunction-sections -fdata-sections -MMD -MP
LINK = $(CC) $(CFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections $(LDFLAGS)
# With --as-needed and an archive, each program links only what it uses.
LIBRARIES = -lbtrfsutil -lcap -lseccomp -larchive -lssl -lcrypto -lnghttp2 -lresolv \
	-lnftnl -lmnl -lz -lzstd

INTERNAL = space-supervise space-gateway space-keeper space-operate space-refill \
	space-builder space-connect space-guest qemu-preload.so ssh-launcher ssh-preload.so
PUBLIC = $(filter-out $(INTERNAL),$(basename $(notdir $(wildcard cmd/space*))))
PROGRAMS = $(PUBLIC:%=$(BUILD)/bin/%) $(INTERNAL:%=$(BUILD)/libexec/space/%)
ARCHIVE = $(BUILD)/libspace.a
SOURCES = $(wildcard lib/*/*.c cmd/*.c cmd/*/*.c cmd/*/*/*.c)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))

.PHONY: all install uninstall clean packages deb image dist demo
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(PROGRAMS) $(BUILD)/share/space

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(ARCHIVE): $(call objects,lib/*/*.c)
	rm -f $@
	$(AR) qcs $@ $^

# The agent is PID 1 of guests that may have no C library.
$(BUILD)/libexec/space/space-guest: $(call objects,cmd/space-guest/*.c) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -static-pie -o $@ $^

$(BUILD)/obj/cmd/space-guest/ca_python.o: cmd/space-guest/space_gateway_ca.py

# The launcher also runs in guests. It is stripped because each guest keeps a copy in memory.
$(BUILD)/libexec/space/ssh-launcher: $(BUILD)/obj/cmd/ssh-launcher.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -static-pie -s -o $@ $^

$(call objects,cmd/qemu-preload.c cmd/ssh-preload/*.c): HARDENING += -fPIC
$(BUILD)/libexec/space/qemu-preload.so: $(call objects,cmd/qemu-preload.c)
$(BUILD)/libexec/space/ssh-preload.so: $(call objects,cmd/ssh-preload/*.c)
$(BUILD)/libexec/space/qemu-preload.so $(BUILD)/libexec/space/ssh-preload.so:
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^

# space-builder runs the steps of its builds with the code of space-template.
$(BUILD)/libexec/space/space-builder: $(call objects,cmd/space-builder/*.c) \
		$(filter-out %/main.o,$(call objects,cmd/space-template/*.c)) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -o $@ $^ $(LIBRARIES)

$(BUILD)/libexec/space/%: $$(call objects,cmd/$$*/*.c) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -o $@ $^ $(LIBRARIES)

$(BUILD)/bin/space-fleet: cmd/space-fleet.bash Makefile
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@ && chmod +x $@

$(BUILD)/bin/%: $$(call objects,cmd/$$*.c cmd/$$*/*.c cmd/$$*/*/*.c) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -o $@ $^ $(LIBRARIES)

$(BUILD)/share/space:
	@mkdir -p $(@D)
	ln -sfnr share $@

MANUAL = $(wildcard man/*.[1-8])
installed_page = $(DESTDIR)$(PREFIX)/share/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))

UNITS_DIR = $(DESTDIR)$(PREFIX)/lib/systemd/system
COMPLETIONS = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
ZSH_COMPLETIONS ?= $(PREFIX)/share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)
SYSTEMD = $(notdir $(wildcard share/systemd/*))
SHARED_TREES = $(patsubst share/%,%,$(shell find share/agents share/code-interpreter share/e2b share/examples -type f))
# install_text SOURCE TARGET, for a file that names the programs.
install_text = sed 's,/usr/local/,$(PREFIX)/,g' $(1) | \
	install -D -m $$(test -x $(1) && echo 755 || echo 644) /dev/stdin $(2)

install: all
	@# The kernel and the seed of a release archive that was unpacked here would be used for ever.
	rm -rf $(DESTDIR)$(PREFIX)/share/space-guest
	install -D -t $(DESTDIR)$(PREFIX)/bin $(PUBLIC:%=$(BUILD)/bin/%)
	install -D -t $(DESTDIR)$(PREFIX)/libexec/space $(INTERNAL:%=$(BUILD)/libexec/space/%)
	install -D -t $(DESTDIR)$(PREFIX)/share/space/recipes share/recipes/*
	$(foreach folder,openapi fleet kubernetes,install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/space/$(folder) share/$(folder)/* &&) true
	install -D -t $(DESTDIR)$(PREFIX)/share/space/completion share/completion/candidates
	install -D -m 644 -t $(DESTDIR)$(ZSH_COMPLETIONS) share/completion/_space
	install -D -m 644 share/completion/space.bash $(COMPLETIONS)/space
	$(foreach tool,$(filter-out space,$(PUBLIC)),ln -sf space $(COMPLETIONS)/$(tool) &&) true
	$(call install_text,share/cron/space,$(DESTDIR)$(PREFIX)/share/space/cron/space)
	$(call install_text,share/inetd/space,$(DESTDIR)$(PREFIX)/share/space/inetd/space)
	$(foreach file,$(SHARED_TREES),$(call install_text,share/$(file),$(DESTDIR)$(PREFIX)/share/space/$(file)) &&) true
	$(foreach unit,$(SYSTEMD),$(call install_text,share/systemd/$(unit),$(UNITS_DIR)/$(unit)) &&) true
	$(foreach page,$(MANUAL),install -D -m 644 $(page) $(call installed_page,$(page)) &&) true

uninstall:
	rm -f $(PUBLIC:%=$(DESTDIR)$(PREFIX)/bin/%) $(SYSTEMD:%=$(UNITS_DIR)/%)
	rm -f $(PUBLIC:%=$(COMPLETIONS)/%) $(DESTDIR)$(ZSH_COMPLETIONS)/_space
	rm -f $(foreach page,$(MANUAL),$(call installed_page,$(page)))
	rm -rf $(addprefix $(DESTDIR)$(PREFIX)/,libexec/space share/space share/space-guest share/doc/space)

clean:
	rm -rf $(BUILD)

packages:
	@share/install-packages share/packages

DEB = $(BUILD)/space_$(VERSION)_amd64.deb

deb:
	@share/install-packages share/packages share/debian/packages
	@$(MAKE) -s $(DEB)
	@echo $(DEB)

$(DEB): Makefile README.md $(shell find cmd lib man share)
	share/debian/make-deb $@ $(VERSION)

# An OCI archive of a node of a fleet, with the guest kernel and the default template in it.
KERNEL_PACKAGE ?= $(BUILD)/test/kernel.deb
SEED_ARCHIVE ?= $(BUILD)/test/seed.tar

image: packages
	@share/install-packages share/image/packages
	@$(MAKE) -s -j$$(nproc) $(BUILD)/space.oci.tar
	@echo $(BUILD)/space.oci.tar

$(BUILD)/image-root.tar: share/image/make-root share/packages
	$< $@.new && mv $@.new $@

$(BUILD)/space.oci.tar: share/image/make-image $(BUILD)/image-root.tar $(KERNEL_PACKAGE) $(SEED_ARCHIVE) \
		$(PROGRAMS) $(wildcard share/fleet/* share/openapi/*)
	rm -rf $@.tree
	$(MAKE) -s install DESTDIR=$@.tree PREFIX=/usr/local
	$< $@ $(VERSION) $(BUILD)/image-root.tar $(KERNEL_PACKAGE) $(SEED_ARCHIVE) $@.tree
	rm -r $@.tree

# The release archive, for any distribution. It uses the host's libraries, so that they get the
# host's security updates, except for libbtrfsutil, which some distributions do not have.
DIST = $(BUILD)/space-$(VERSION)-x86_64.tar.zst

dist:
	@share/install-packages share/dist/packages
	@share/install-packages share/packages
	@# A release must not carry downloads that have missed security updates.
	@find $(BUILD)/test/kernel.deb $(BUILD)/test/seed.tar -type f -mtime +0 -delete 2>/dev/null || true
	@rm -f $(DIST)
	@$(MAKE) -s -j$$(nproc) $(DIST)
	@echo $(DIST)

$(DIST): Makefile README.md $(shell find cmd lib man share) $(KERNEL_PACKAGE) $(SEED_ARCHIVE)
	rm -rf $@.tree
	$(MAKE) -s install BUILD=$(BUILD)/dist DESTDIR=$@.tree PREFIX=/usr/local \
		LIBRARIES='$(LIBRARIES:-lbtrfsutil=-l:libbtrfsutil.a)'
	share/dist/make-dist $@ $(KERNEL_PACKAGE) $(SEED_ARCHIVE) $@.tree/usr/local
	rm -r $@.tree

# A store that is already set up keeps its choice, so the demo never takes one from KVM to emulation.
demo: packages
	@echo 'Building in $(BUILD)/'
	@$(MAKE) -s -j$$(nproc) all
	@$(BUILD)/bin/space-ls >/dev/null 2>&1 || true # mounts a store that exists
	@if [ -e "$${SPACE_ROOT:-/var/lib/space}/machine.json" ]; then $(BUILD)/bin/space-init --verbose; else \
		echo 'Where KVM does not work, this demo opts in to emulation (space-init --emulate).' && \
		$(BUILD)/bin/space-init --verbose --emulate; fi
	$(BUILD)/bin/space-run -n -- sh -c 'echo "Hello from $$(uname -n), under Linux $$(uname -r)"'
	@echo "This host runs Linux $$(uname -r). The tools are in $(BUILD)/bin."

-include tests/tests.mk
-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d $(BUILD)/obj/*/*/*/*.d)
