# The targets for the tests, the linters and the benchmark. All of them except `lint` need root.

FIXTURES = $(BUILD)/test
UNITS = $(patsubst tests/unit/%.c,$(FIXTURES)/unit/%,$(wildcard tests/unit/*.c))
TEST_TOOLS = $(patsubst tests/tools/%.c,$(BUILD)/test-bin/%,$(wildcard tests/tools/*.c))
FUZZ_TARGETS = $(basename $(notdir $(wildcard tests/fuzz/*.seeds)))
REPLAYS = $(FUZZ_TARGETS:%=$(FIXTURES)/replay/%)
RELEASES = $(patsubst tests/%/commit,$(FIXTURES)/%,$(wildcard tests/releases/*/commit))
# Harbor and Inspect need a later Python than Debian 12 has. Their tests are skipped unless this is one.
HARNESS_PYTHON ?= python3
HAS_NEW_PYTHON = $(shell $(HARNESS_PYTHON) -c 'import sys; sys.version_info >= (3, 12) and print("yes")')
FRAMEWORK_FIXTURES = $(addprefix $(FIXTURES)/,interpreter.tar interpreter-python $(if $(HAS_NEW_PYTHON),harnesses))
CLIENT_FIXTURES = $(FRAMEWORK_FIXTURES) \
	$(addprefix $(FIXTURES)/,clients.tar go/client go/server runtimes-node runtimes-python e2b-python e2b-cli)
# Debian 12's Node cannot load E2B's SDK, so the SDK is not installed for that Node.
E2B_FIXTURES = $(FIXTURES)/e2b-python $(if $(shell command -v npm),$(FIXTURES)/e2b-node)
# if_run PATTERN FIXTURES: expands to FIXTURES, unless FILES is set and does not contain PATTERN. This avoids
# downloads for test files that will not run.
if_run = $(if $(FILES),$(if $(findstring $(1),$(FILES)),$(2)),$(2))
SDK_FIXTURES = $(call if_run,mcp-sdk,$(FIXTURES)/mcp) $(call if_run,e2b/,$(E2B_FIXTURES)) \
	$(call if_run,api/clients,$(FIXTURES)/generator) $(if $(FIRECRACKER),$(FIXTURES)/mcp)
# Huge pages save the compiler and the analyzer a sixth of their time.
PARALLEL = GLIBC_TUNABLES=glibc.malloc.hugetlb=1 $(MAKE) -s -j$$(nproc)

.PHONY: test test-firecracker test-clients test-crash test-reboot test-demo bench lint lint-sources format
.PHONY: fuzz soak test-sanitized sanitized-programs
.PHONY: test-agents test-install test-kubernetes test-examples test-slow test-users test-packages test-programs test-fixtures test-host

test-packages:
	@# The order matters: the tests need the static build of BusyBox, which replaces the dynamic build.
	@share/install-packages tests/packages
	@share/install-packages share/packages

test-programs: all $(UNITS) $(REPLAYS) $(TEST_TOOLS) $(BUILD)/test-bin/fake-agent
test-fixtures: $(FIXTURES)/kernel.deb $(FIXTURES)/seed.tar $(FIXTURES)/small $(FIXTURES)/servers \
	$(FIXTURES)/musl/report $(call if_run,upgrade,$(RELEASES)) $(if $(OLD_FIRECRACKER),$(RELEASES))

test-host:
	@tests/host/testhost build $(FIXTURES)/host

test: test-packages
	@echo 'Building the programs, the fixtures and the emulated host'
	@$(PARALLEL) test-host $(SDK_FIXTURES) test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) OLD_FIRECRACKER=$(OLD_FIRECRACKER) tests/run all $(FILES)

test-firecracker: test-packages
	@test -x '$(FIRECRACKER)' || { echo 'usage: make $@ FIRECRACKER=PATH [OLD_FIRECRACKER=PATH]' >&2; exit 2; }
	@$(PARALLEL) test-host $(FIXTURES)/mcp test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) OLD_FIRECRACKER=$(OLD_FIRECRACKER) tests/run firecracker $(FILES)

test-crash test-reboot: test-%: test-packages
	@$(PARALLEL) test-host test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) tests/run $*

test-clients: test-packages
	@share/install-packages tests/clients/packages
	@echo 'Building the programs, and root filesystems with Node, Java, Chromium and Jupyter'
	@$(PARALLEL) $(CLIENT_FIXTURES) test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) tests/run clients $(FILES)

test-examples: test-packages
	@echo 'Building the programs, and a root filesystem with Chromium'
	@$(PARALLEL) $(FIXTURES)/browser.tar test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) tests/run examples $(FILES)

test-agents: test-packages
	@echo 'Building the programs, and fetching the coding agents'
	@$(PARALLEL) $(FIXTURES)/agents test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) tests/run agents $(FILES)

test-users: test-packages
	@$(PARALLEL) test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) tests/run users $(FILES)

test-slow: test-packages
	@share/install-packages tests/slow/packages
	@echo 'Building the programs, and root filesystems with Docker and systemd and with the next QEMU'
	@$(PARALLEL) $(FIXTURES)/services.tar $(FIXTURES)/trixie $(FIXTURES)/schemathesis test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) tests/run slow $(FILES)

test-kubernetes: test-packages
	@share/install-packages tests/kubernetes/packages
	@echo 'Building the image, and fetching Kubernetes and an S3 server'
	@$(PARALLEL) $(FIXTURES)/kubernetes/fetched $(BUILD)/space.oci.tar $(E2B_FIXTURES) \
		$(FIXTURES)/generator test-fixtures test-programs
	@BUILD=$(BUILD) tests/run kubernetes $(FILES)

test-install: test-packages
	@share/install-packages tests/install/packages share/dist/packages
	@$(PARALLEL) test-fixtures test-programs $(call if_run,archive,$(DIST))
	@BUILD=$(BUILD) tests/run install $(FILES)

SANITIZED = $(BUILD)/sanitized
SANITIZE = -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
CLANG = CC=clang WARNINGS= HARDENING=-fPIE
# These programs run in guests or inside QEMU, where no sanitizer runtime is available.
UNSANITIZED = libexec/space/space-guest test-bin/fake-agent libexec/space/qemu-preload.so \
	libexec/space/ssh-launcher libexec/space/ssh-preload.so

sanitized-programs: $(UNSANITIZED:%=$(BUILD)/%)
	@mkdir -p $(SANITIZED)/test
	@cd $(BUILD) && cp --parents $(UNSANITIZED) sanitized
	@ln -sfr $(filter-out %/unit %/replay,$(wildcard $(FIXTURES)/*)) $(SANITIZED)/test
	@clang $(LANGUAGE) -fPIE -DREPORTS='"$(abspath $(SANITIZED))/reports"' -c -o $(SANITIZED)/runtime.o \
		tests/sanitized/runtime.c
	@$(PARALLEL) BUILD=$(SANITIZED) $(CLANG) CFLAGS='$(SANITIZE)' LDFLAGS=$(SANITIZED)/runtime.o \
		$(UNSANITIZED:%=-o $(SANITIZED)/%) test-programs

test-sanitized: test-packages
	@share/install-packages tests/sanitized/packages
	@$(PARALLEL) $(FIXTURES)/mcp $(E2B_FIXTURES) $(FIXTURES)/generator test-fixtures
	@$(PARALLEL) sanitized-programs
	@BUILD=$(SANITIZED) tests/run sanitized $(FILES)

FUZZ_SECONDS ?= 300

fuzz: test-packages
	@share/install-packages tests/sanitized/packages
	@$(PARALLEL) BUILD=$(BUILD)/fuzz $(CLANG) CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' \
		$(FUZZ_TARGETS:%=$(BUILD)/fuzz/fuzzers/%)
	@printf '%s\n' $(FUZZ_TARGETS) | xargs -n 1 -P $$(nproc) tests/fuzz/run $(BUILD)/fuzz/fuzzers $(FUZZ_SECONDS)

# SOAK has options for tests/soak/soak.py, such as --seed 7 --minutes 5.
soak: test-packages
	@$(PARALLEL) $(FIXTURES)/e2b-python test-fixtures test-programs
	@BUILD=$(BUILD) FIRECRACKER=$(FIRECRACKER) SOAK='$(SOAK)' tests/run soak

# Runs the demo as a user would, including its downloads, but in a temporary store.
test-demo:
	@dir=$$(mktemp -d /var/tmp/space-demo.XXXXXX); \
	SPACE_ROOT=$$dir/store SPACE_ETC=$$dir $(MAKE) -s demo >$$dir/output; status=$$?; \
	cat $$dir/output; grep -q '^Hello from sbx-.*-cloud-amd64$$' $$dir/output || status=1; \
	$(BUILD)/bin/space-destroy $$dir/store && rm -r $$dir && exit $$status

# PARTS and ROWS select among the parts and rows that space-performance(7) lists.
bench: test-packages
	@share/install-packages tests/bench/packages
	@$(PARALLEL) $(FIXTURES)/squid $(if $(filter frameworks,$(or $(PARTS),frameworks)),$(FRAMEWORK_FIXTURES)) \
		test-fixtures test-programs
	@BUILD=$(BUILD) BENCH_PARTS='$(PARTS)' BENCH_ROWS='$(ROWS)' FIRECRACKER=$(FIRECRACKER) tests/run bench

$(FIXTURES)/unit/%: $(BUILD)/obj/tests/unit/%.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -o $@ $^ $(LIBRARIES) -lcmocka

# fuzzed_TARGET lists the extra objects for a fuzz target whose parser is in a program and not in lib. If the
# target defines a function that the program also defines, the target's function is used.
parts_of = $(filter-out %/main.o,$(call objects,cmd/$(1)/*.c cmd/$(1)/*/*.c))
fuzzed_sanitize_http = $(call objects,cmd/space-gateway/sanitize_http.c)
fuzzed_proxy = $(call parts_of,space-gateway)
fuzzed_route = $(call parts_of,space-serve)
fuzzed_preview = $(fuzzed_route)
fuzzed_mcp = $(call parts_of,space-mcp)

$(FIXTURES)/replay/%: $(addprefix $(BUILD)/obj/tests/fuzz/,%.o fuzz.o replay.o) $$(fuzzed_$$*) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -z muldefs -o $@ $^ $(LIBRARIES)

$(BUILD)/fuzzers/%: $(addprefix $(BUILD)/obj/tests/fuzz/,%.o fuzz.o) $$(fuzzed_$$*) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -z muldefs -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

# test-bin/ is next to bin/, so that the test tools find the internal programs as the real tools do.
$(BUILD)/test-bin/%: $(BUILD)/obj/tests/tools/%.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -pie -o $@ $^ $(LIBRARIES)

# The fake agent is the real guest agent, with a hook that runs before each request.
$(BUILD)/test-bin/fake-agent: $(call objects,cmd/space-guest/*.c tests/fake-agent/*.c) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -static-pie -Wl,--wrap=request_take -o $@ $^

# These fixtures are downloaded once, by the product's own recipes, so that the tests need no network.
$(FIXTURES)/kernel.deb: share/recipes/kernel
$(FIXTURES)/seed.tar: share/recipes/seed
$(FIXTURES)/clients.tar: tests/clients/make-seed share/recipes/seed
$(FIXTURES)/browser.tar $(FIXTURES)/services.tar: share/recipes/seed
$(FIXTURES)/interpreter.tar: share/recipes/seed share/code-interpreter/packages share/e2b/base/packages
$(FIXTURES)/interpreter.tar: RECIPE_OPTIONS = $(addprefix --include=,$(file <share/code-interpreter/packages) \
	$(file <share/e2b/base/packages))
$(FIXTURES)/browser.tar: RECIPE_OPTIONS = --include=chromium,fonts-dejavu-core
$(FIXTURES)/services.tar: RECIPE_OPTIONS = --include=docker.io,busybox-static,systemd-sysv,dbus,cron,openssh-server
$(addprefix $(FIXTURES)/,kernel.deb seed.tar clients.tar browser.tar interpreter.tar services.tar):
	@mkdir -p $(@D)
	$< $@.new $(RECIPE_OPTIONS) >/dev/null && touch $@.new && mv $@.new $@

$(FIXTURES)/small: tests/make-small $(FIXTURES)/kernel.deb
	$^ $@

# This fixture has the programs and libraries of a host that has been upgraded to Debian 13.
$(FIXTURES)/trixie: tests/install/make-root share/packages
	$< trixie $@.tar --include="$$(grep -v '^#' share/packages | xargs)"
	rm -rf $@ $@.new && mkdir $@.new && tar -xf $@.tar -C $@.new ./usr ./etc/ld.so.cache
	rm $@.tar && mv $@.new $@

$(FIXTURES)/releases/%: tests/releases/build-release tests/releases/%/commit
	$^ $@

$(FIXTURES)/musl/report: tests/musl/report.c
	@mkdir -p $(@D)
	cp /lib/ld-musl-x86_64.so.1 $(@D)
	musl-gcc -o $@ $<

$(FIXTURES)/servers: tests/mock-internet/unpack-servers
$(FIXTURES)/squid: tests/bench/unpack-squid
$(FIXTURES)/servers $(FIXTURES)/squid:
	$< $@ && touch $@

$(FIXTURES)/generator $(FIXTURES)/schemathesis: $(FIXTURES)/%: tests/api/make-venv tests/api/%.txt
	$^ $@

$(FIXTURES)/kubernetes/fetched: tests/kubernetes/fetch-programs
	$< $(@D)

$(FIXTURES)/mcp: tests/api/make-venv tests/mcp/requirements.txt
	$^ $@

$(FIXTURES)/go/%: tests/clients/%.go
	CGO_ENABLED=0 GOCACHE=$(abspath $(@D))/cache /usr/bin/go build -o $@ $<

$(FIXTURES)/agents: tests/agents/fetch-packages tests/agents/packages.txt
$(FIXTURES)/e2b-node: tests/e2b/make-modules tests/e2b/package-lock.json
$(FIXTURES)/e2b-python: tests/api/make-venv tests/e2b/requirements.txt
$(FIXTURES)/runtimes-node: tests/e2b/make-modules tests/clients/runtimes/package-lock.json
$(FIXTURES)/runtimes-python: tests/api/make-venv tests/clients/runtimes/requirements.txt
$(FIXTURES)/interpreter-python: tests/api/make-venv tests/clients/interpreter/requirements.txt
$(FIXTURES)/e2b-cli: tests/e2b/make-modules tests/clients/cli/package-lock.json
$(FIXTURES)/harnesses: tests/api/make-venv tests/clients/harnesses/requirements.txt
$(FIXTURES)/harnesses: export VENV_PYTHON = $(HARNESS_PYTHON)
$(addprefix $(FIXTURES)/,agents e2b-cli e2b-node e2b-python harnesses interpreter-python runtimes-node runtimes-python):
	$^ $@

C_FILES = $(wildcard lib/*/*.[ch] cmd/*.c cmd/*/*.[ch] cmd/*/*/*.[ch] tests/*/*.[ch])
SCRIPTS = $(wildcard tests/*.bats tests/*.bash tests/*/*.bats tests/*/*.bash share/*/*.bash cmd/*.bash) \
	$(shell grep -rlE '^\#!/bin/(ba)?sh' .ci share tests)
TIDIED = $(patsubst %.c,$(BUILD)/lint/%.tidy,$(filter %.c,$(C_FILES)))

lint: lint-sources
	@$(PARALLEL) BUILD=$(BUILD)/lint CFLAGS='-O2 -Werror' test-programs

lint-sources: test-packages
	@clang-format --dry-run --Werror $(C_FILES)
	@shellcheck -x $(sort $(SCRIPTS))
	@tests/layers
	@mandoc -Tlint -Wwarning $(MANUAL)
	/usr/bin/mypy --strict --cache-dir=$(BUILD)/lint/mypy $(wildcard cmd/*/*.py share/code-interpreter/*.py share/examples/*/*.py tests/*/*.py)
	@$(PARALLEL) --keep-going $(TIDIED)

# How many states of one function the static analyzer explores. This is clang's default.
ANALYZER_STATES ?= 225000

$(BUILD)/lint/%.tidy: %.c $(filter %.h,$(C_FILES)) .clang-tidy
	clang-tidy --quiet $< -- $(LANGUAGE) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STATES) \
		>$@.log 2>&1 || { cat $@.log; exit 1; }
	touch $@

$(TIDIED): | tidy-folders
.PHONY: tidy-folders
tidy-folders:
	@mkdir -p $(sort $(dir $(TIDIED)))

format:
	clang-format -i $(C_FILES)
