# The instrument engine's runtime library, and what pkg-config tells a compiler of it. It runs inside
# users' programs, between their functions, so it takes none of the usual flags. The build folder is
# laid out as an installation is, so that programs can be built against either.

RUNTIME := pt-record/engines/instrument/runtime
RUNTIME_OBJECTS := $(addprefix $(BUILD)/obj/$(RUNTIME)/,loading.o hooks.o spans.o session.o)
RUNTIME_LIBRARIES := $(addprefix $(BUILD)/lib/,libpt-tools.so.1 libpt-tools.a libpt-tools-module.a)
RUNTIME_SUPPORT := $(BUILD)/lib/pt-tools/gcc.specs $(BUILD)/lib/pt-tools/gcc-sites.s
RUNTIME_PACKAGES := $(BUILD)/lib/pkgconfig/pt-tools-gcc.pc $(BUILD)/lib/pkgconfig/pt-tools-clang.pc

# -fprofile is -pg without gprof's start-up code. The specs add gcc-sites.s, and the link needs them
# too, for -flto.
gcc_LINK_FLAGS = -specs=$${libdir}/pt-tools/gcc.specs
gcc_CFLAGS = $(gcc_LINK_FLAGS) -fprofile -mfentry -mfentry-name=pt_tools_needs_its_specs -minstrument-return=call
# XRay's sleds serve for the exits. -Wp keeps its flags from the driver, which would link its library.
clang_CFLAGS = -fpatchable-function-entry=5 \
	-Wp,-fxray-instrument,-fxray-instruction-threshold=1,-fxray-instrumentation-bundle=function-exit

$(BUILD)/include/pt-tools/%.h: pt-record/include/pt-tools/%.h
	install -D -m 644 $< $@

RUNTIME_FILES := $(RUNTIME_LIBRARIES) $(BUILD)/lib/libpt-tools.so $(RUNTIME_SUPPORT) $(RUNTIME_PACKAGES) \
	$(BUILD)/include/pt-tools/stop_indicator.h

all: $(RUNTIME_FILES)

$(BUILD)/obj/$(RUNTIME)/%.o: $(RUNTIME)/%.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS) -O2 -g -fPIC -fvisibility=hidden -mgeneral-regs-only \
		-fno-stack-protector -fcf-protection -MMD -MP -c -o $@ $<

$(BUILD)/lib/libpt-tools.so.1: $(RUNTIME_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared -o $@ $^ -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,defs

$(BUILD)/lib/libpt-tools.so:
	@mkdir -p $(@D)
	ln -sf libpt-tools.so.1 $@

# As one object whose inner names are local, so that none can clash with the program's.
$(BUILD)/lib/libpt-tools.a: $(RUNTIME_OBJECTS)
	@mkdir -p $(@D) && rm -f $@
	$(LD) -r -o $(<D)/runtime.o $^ && objcopy --localize-hidden $(<D)/runtime.o
	$(AR) rcs $@ $(<D)/runtime.o

$(BUILD)/lib/libpt-tools-module.a: $(BUILD)/obj/$(RUNTIME)/module.o
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/lib/pt-tools/gcc-sites.s: $(RUNTIME)/gcc-sites.s
	install -D -m 644 $< $@

# How GCC runs the assembler on its own output, with one more input first. Specs cannot name a file
# that lies beside them.
gcc_specs = printf '*invoke_as:\n%%{!fwpa*:%%{!S:-o %%|.s |\n as %%(asm_options) %s/lib/pt-tools/gcc-sites.s %%|.s %%A }}\n\n' "$(1)"

$(BUILD)/lib/pt-tools/gcc.specs: $(RUNTIME)/build.mk
	@mkdir -p $(@D)
	$(call gcc_specs,$(abspath $(BUILD))) > $@

$(BUILD)/lib/pkgconfig/pt-tools-%.pc: $(RUNTIME)/pt-tools.pc.in $(RUNTIME)/build.mk
	@mkdir -p $(@D)
	sed -e 's|@COMPILER@|$*|; s|@VERSION@|$(VERSION)|; s|@CFLAGS@|$($*_CFLAGS)|' \
		-e 's|@LINK_FLAGS@|$($*_LINK_FLAGS)|; s|@PREFIX@|$(abspath $(BUILD))|' $< > $@

.PHONY: install-runtime uninstall-runtime
install-runtime: all
	install -D -m 644 -t "$(ROOT)/lib" $(RUNTIME_LIBRARIES)
	ln -sf libpt-tools.so.1 "$(ROOT)/lib/libpt-tools.so"
	install -D -m 644 -t "$(ROOT)/lib/pt-tools" $(RUNTIME_SUPPORT)
	$(call gcc_specs,$(PREFIX)) > "$(ROOT)/lib/pt-tools/gcc.specs"
	install -D -m 644 -t "$(ROOT)/lib/pkgconfig" $(RUNTIME_PACKAGES)
	sed -i 's|^prefix=.*|prefix=$(PREFIX)|' $(RUNTIME_PACKAGES:$(BUILD)/%="$(ROOT)/%")

uninstall-runtime:
	rm -f $(patsubst $(BUILD)/%,"$(ROOT)/%",$(RUNTIME_LIBRARIES) $(RUNTIME_PACKAGES)) "$(ROOT)/lib/libpt-tools.so"
	rm -rf "$(ROOT)/lib/pt-tools"
