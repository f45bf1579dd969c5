# Targets: all (the default), deps, demo, test, test-slow, test-host, test-guest, test-hardware,
# test-sanitizers, test-debian, fuzz, bench, accuracy, lint, format, install, uninstall, static,
# dist, deb, clean.
# CONTRIBUTING.md explains them.

VERSION := 1.2.0
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
# Debian's packages are installed for this interpreter, whichever python3 comes first in PATH.
PYTHON ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wmissing-prototypes $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
PREPROCESS := -std=gnu11 -D_GNU_SOURCE -DPT_TOOLS_VERSION='"$(VERSION)"' -I. -isystem $(BUILD)/generated
COMPILE = $(CC) $(PREPROCESS) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) $(CFLAGS) -pthread -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
libraries = $(shell pkg-config $(PKG_CONFIG_FLAGS) --libs $(1))

TOOLS := pt-record pt-decode pt-symbolize pt-export
COMMON_LIBS = -liberty $(call libraries,libdw libelf libtraceevent libzstd libdeflate zlib libxxhash) -lm
pt-record_LIBS = $(call libraries,libbpf capstone)
pt-decode_LIBS = -lipt -lZydis -ldl
pt-symbolize_LIBS = $(call libraries,liblzma) -ldl
pt-export_LIBS = $(call libraries,libprotobuf-c)

# pt-record/engines/valgrind/tool/ is built apart: it runs inside Valgrind, without a C library.
# So are pt-record/bpf/kernel/, which runs inside Linux, and the instrument engine's runtime.
BUILT_APART := pt-record/engines/valgrind/tool/% pt-record/bpf/kernel/% pt-record/engines/instrument/runtime/%
sources = $(filter-out $(BUILT_APART),$(sort $(shell find $(1) -name '*.c' 2>/dev/null)))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))

.PHONY: all
all: $(TOOLS:%=$(BUILD)/bin/%)

.DELETE_ON_ERROR:
.SECONDEXPANSION:
.SECONDARY:

# ---- Generated sources

GENERATED := $(BUILD)/generated/syscall_names.inc $(BUILD)/generated/perfetto.pb-c.h

$(BUILD)/generated/syscall_names.inc:
	@mkdir -p $(@D)
	$(CC) -dM -E -include asm/unistd_64.h -x c /dev/null > $@.macros
	sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' $@.macros > $@

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: pt-export/formats/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/obj/common/ptev/events.o: $(BUILD)/generated/syscall_names.inc
# A system header, as it is to the compiler, is missing from the generated dependencies.
$(call objects,pt-export): $(BUILD)/generated/perfetto.pb-c.h

# The kernel's headers want those of this machine's architecture, which the BPF target lacks.
BPF_CC ?= clang
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -I. -idirafter /usr/include/x86_64-linux-gnu
BPF_OBJECT := $(BUILD)/obj/pt-record/bpf/kernel/recorder.o

$(BPF_OBJECT): pt-record/bpf/kernel/recorder.c
	@mkdir -p $(@D)
	$(BPF_CC) $(BPF_FLAGS) -Wall -Wshadow $(if $(WERROR),-Werror) -O2 -g -fdebug-compilation-dir=. -MMD -MP -c -o $@ $<

$(BUILD)/obj/pt-record/bpf/programs.o: $(BPF_OBJECT)
PREPROCESS += -DBPF_OBJECT='"$(BPF_OBJECT)"'

# ---- Programs

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# Each folder is an archive without its main(), so that tests can link to it.
$(BUILD)/lib/%.a: $$(filter-out $(BUILD)/obj/$$*/main.o,$$(call objects,$$*))
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/lib/pt-export.a: $(BUILD)/obj/perfetto.pb-c.o

$(BUILD)/bin/%: $(BUILD)/obj/%/main.o $(BUILD)/lib/%.a $(BUILD)/lib/common.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $($*_LIBS) $(COMMON_LIBS)

-include pt-record/engines/valgrind/tool/build.mk
include pt-record/engines/instrument/runtime/build.mk

# ---- Tests

# tests/unit/FOLDER/NAME.c is a test program, and tests/tools/FOLDER/NAME.c a program that tests
# run. Each is linked to that folder of the product.
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/*.c tests/tools/*/*.c))
folder_of = $(notdir $(patsubst %/,%,$(dir $(1))))

$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/lib/$$(call folder_of,$$*).a $(BUILD)/lib/common.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $($(call folder_of,$*)_LIBS) -lipt $(COMMON_LIBS)

SCRIPT = PT_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -B
PYTEST = PT_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -c tests/pytest.ini

.PHONY: test-programs test test-slow test-host test-guest test-hardware
test-programs: all $(TEST_PROGRAMS)

test: test-programs
	$(PYTEST) -n auto -m 'not slow and not guest and not hardware' $(TESTS)

test-slow: test-programs
	$(PYTEST) -n auto -m slow $(TESTS)

# `test` and `test-slow` in one run.
test-host: test-programs
	$(PYTEST) -n auto -m 'not guest and not hardware' $(TESTS)

test-guest: test-programs
	$(PYTEST) -n 2 --dist loadgroup -m guest $(TESTS)

test-hardware: test-programs
	$(PYTEST) -m hardware $(TESTS)

# The tests of other languages than C and C++, on their newest runtimes.
RUNTIME_TESTS := go_ or _go or goroutine or test_fibers or rust or node or jvm or java or python or \
	ocaml or jit or runtime or test_languages or generated_code or makes_code

.PHONY: test-runtimes
test-runtimes: test-programs
	tests/deps/with-runtimes $(BUILD)/runtimes env \
		$(PYTEST) -n auto -m 'not guest and not hardware' -k '$(RUNTIME_TESTS)' $(TESTS)

# Each sanitizer has a build of its own. TSan runs the tests of what has several threads: the
# workers of pt-decode and pt-export, and the recorder's writer.
.PHONY: test-sanitizers
test-sanitizers:
	$(MAKE) BUILD=$(BUILD)/asan SANITIZE=address,undefined test-host
	$(MAKE) BUILD=$(BUILD)/tsan SANITIZE=thread test-host \
		TESTS='tests/decode tests/export tests/record -k "any_number or sideband or test_triggers or test_command_line"'

# `make deps test-host` on the source archive, in a fresh system of another Debian release.
RELEASE := trixie

.PHONY: test-debian
test-debian: dist
	tests/deps/in-debian $(RELEASE) $(BUILD)/debian/$(RELEASE) $(BUILD)/$(DIST).tar.gz \
		make --jobs "$$(nproc)" deps test-host WERROR=1 TESTS="$$TESTS"

# ---- Fuzzing: `make fuzz` is a short, seeded pass; FUZZ_LIMIT=-max_total_time=600 makes it long.
# A log is shown only if it tells of a failure.

FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_LIMIT ?= -runs=1000 -seed=1

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(addprefix $(BUILD)/lib/,pt-decode.a pt-export.a pt-record.a common.a)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(pt-record_LIBS) $(pt-decode_LIBS) $(pt-export_LIBS) $(COMMON_LIBS)

.PHONY: fuzz fuzzers $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%)

fuzzers: test-programs
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=address,undefined,fuzzer-no-link \
		$(FUZZERS:%=$(BUILD)/fuzz/fuzzers/%)
	$(SCRIPT) tests/fuzz/seeds.py $(BUILD)/fuzz/corpus

$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers
	$(BUILD)/fuzz/fuzzers/$* $(FUZZ_LIMIT) -verbosity=0 -timeout=30 -max_len=32768 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(BUILD)/fuzz/corpus/$* > $(BUILD)/fuzz/$*.log 2>&1 || \
		{ cat $(BUILD)/fuzz/$*.log; exit 1; }

# ---- Set-up, demo, benchmarks and style

.PHONY: deps demo bench accuracy lint format always
deps:
	@:

# What is installed decides what is built, so make starts over once the packages are there.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
include $(BUILD)/installed.mk
$(BUILD)/installed.mk: $(if $(MAKE_RESTARTS),,always)
	tests/deps/install $(if $(filter demo all install static deb,$(MAKECMDGOALS)),$(if $(filter test% lint bench accuracy fuzz,$(MAKECMDGOALS)),test,build),test)
	@mkdir -p $(@D) && touch $@
endif

$(BUILD)/demo/server: tests/demo/server.c $(RUNTIME_FILES)
	@mkdir -p $(@D)
	gcc -O2 -g -o $@ $< $$(PKG_CONFIG_PATH=$(BUILD)/lib/pkgconfig pkg-config --cflags --libs pt-tools-gcc)

demo: export PATH := $(abspath $(BUILD))/bin:$(PATH)
demo: all $(BUILD)/demo/server
	pt-record --trigger handle_request --slower-than 500us -o $(BUILD)/demo/spike.ptrec -- $(BUILD)/demo/server
	pt-decode $(BUILD)/demo/spike.ptrec | pt-symbolize --short-names > $(BUILD)/demo/spike.ptev
	pt-export $(BUILD)/demo/spike.ptev -o $(BUILD)/demo/spike.pftrace
	@echo "Open $(BUILD)/demo/spike.pftrace at https://ui.perfetto.dev"
	pt-export --explain handle_request $(BUILD)/demo/spike.ptev

bench: test-programs
	$(SCRIPT) tests/bench/run.py $(BUILD)/bench $(BENCHMARKS)

ACCURACY_OPTIONS = $(if $(SEEDS),--seeds $(SEEDS)) $(if $(CAUSES),--cause $(CAUSES)) \
	$(if $(LANGUAGES),--language $(LANGUAGES)) $(if $(ENGINES),--engine $(ENGINES)) \
	$(if $(KEEP),--keep-all) $(if $(AGAIN),--again $(AGAIN))

# The table of real servers follows, unless some generated services were picked.
accuracy: all
	$(SCRIPT) -m accuracy.judge $(ACCURACY_OPTIONS); status=$$?; \
	$(if $(strip $(ACCURACY_OPTIONS)),,$(SCRIPT) -m accuracy.servers &&) exit $$status

C_FILES = $(shell find $(TOOLS) common tests .packaging -name '*.[ch]' -o -name '*.cpp')
SHELL_FILES = $(shell grep -rlE '^\#!/.*sh$$|^\# shellcheck shell' .ci .packaging tests)

lint: $(GENERATED)
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck $(SHELL_FILES)
	mandoc -Tlint -Wwarning $(foreach tool,$(TOOLS),$(tool)/$(tool).1)
	$(PYTHON) -m mypy --config-file tests/lint/mypy.ini tests/accuracy tests/bench tests/lint
	$(PYTHON) tests/lint/layers.py $(TOOLS) common
	$(MAKE) BUILD=$(BUILD)/lint-gcc CC=gcc WERROR=1 test-programs
	$(MAKE) BUILD=$(BUILD)/lint-clang CC=clang WERROR=1 test-programs
	$(MAKE) $(addprefix tidy/,$(filter-out tests/guest/module/%,$(filter %.c,$(C_FILES))))

# A third of the analyser's usual budget for each function halves the time, and keeps CI under an hour.
ANALYSER_BUDGET := -Xclang -analyzer-config -Xclang max-nodes=75000

tidy/%: $(GENERATED)
	@clang-tidy --quiet $* -- $(ANALYSER_BUDGET) $(if $(filter pt-record/engines/valgrind/tool/%,$*),$(VALGRIND_TIDY_FLAGS),$(if $(filter pt-record/bpf/kernel/%,$*),$(BPF_FLAGS),$(PREPROCESS) -Ipt-record/include)) 2>/dev/null

format:
	clang-format -i $(C_FILES)

.PHONY: clean
clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# ---- Install

# pt-record finds its software engine as ../libexec/pt-tools, so the folders move only together.
ROOT = $(DESTDIR)$(PREFIX)
COMPLETIONS = $(ROOT)/share/bash-completion/completions
DIST := pt-tools-$(VERSION)
RELEASED := $(TOOLS) common tests docs Makefile README.md CHANGELOG.md CONTRIBUTING.md LICENSE \
	.ci .packaging .clang-format .clang-tidy .gitignore

.PHONY: install uninstall static dist deb
install: all install-runtime
	install -D -t "$(ROOT)/bin" $(TOOLS:%=$(BUILD)/bin/%)
	if [ -e $(VALGRIND_TOOL) ]; then install -D -t "$(ROOT)/libexec/pt-tools" $(VALGRIND_TOOL); fi
	install -D -m 644 -t "$(ROOT)/include/pt-tools" pt-record/include/pt-tools/*.h
	install -D -m 644 -t "$(ROOT)/share/man/man1" $(foreach tool,$(TOOLS),$(tool)/$(tool).1)
	install -D -m 644 -t "$(ROOT)/share/doc/pt-tools" README.md CHANGELOG.md CONTRIBUTING.md LICENSE
	install -D -m 644 -t "$(ROOT)/share/doc/pt-tools/docs" $(wildcard docs/*.*)
	for tool in $(TOOLS); do \
		install -D -m 644 .packaging/completion.bash "$(COMPLETIONS)/$$tool" || exit; \
	done

uninstall: uninstall-runtime
	for tool in $(TOOLS); do \
		rm -f "$(ROOT)/bin/$$tool" "$(ROOT)/share/man/man1/$$tool.1" "$(COMPLETIONS)/$$tool" || exit; \
	done
	rm -rf "$(ROOT)/include/pt-tools" "$(ROOT)/libexec/pt-tools" "$(ROOT)/share/doc/pt-tools"

static: $(BUILD)/static/pt-record

# What some releases of the static libraries lack.
STOPGAPS := $(BUILD)/lib/.packaging.a

$(BUILD)/static/pt-record: PKG_CONFIG_FLAGS = --static
$(BUILD)/static/pt-record: $(BUILD)/obj/pt-record/main.o $(BUILD)/lib/pt-record.a $(BUILD)/lib/common.a $(STOPGAPS)
	@mkdir -p $(@D)
	$(LINK) -static -o $@ $(filter-out $(STOPGAPS),$^) $(pt-record_LIBS) $(COMMON_LIBS) $(STOPGAPS)

dist:
	@mkdir -p $(BUILD)
	tar --create --gzip --file $(BUILD)/$(DIST).tar.gz --transform 's,^,$(DIST)/,S' \
		--sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ $(RELEASED)

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/debian/pt-tools PREFIX=/usr
	.packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)
