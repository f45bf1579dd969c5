# The software engine's Valgrind tool. It has no C library, so it takes none of the usual flags.

VALGRIND_TOOL := $(BUILD)/libexec/pt-tools/pt-record-valgrind
VALGRIND_SOURCES := $(wildcard pt-record/engines/valgrind/tool/*.c)
VALGRIND_INCLUDE := $(shell pkg-config --variable=includedir valgrind 2>/dev/null)
VALGRIND_TIDY_FLAGS := -std=gnu11 -I. -isystem $(VALGRIND_INCLUDE) -DPT_TOOLS_VERSION='"$(VERSION)"' \
	-DVGA_amd64=1 -DVGO_linux=1 -DVGP_amd64_linux=1 -DVGPV_amd64_linux_vanilla=1
VALGRIND_OVERRIDES := ${shell sed -n 's/^OVERRIDE.[^,]*, \([A-Za-z_]*\),.*/\1/p' $(VALGRIND_SOURCES)}

ifneq ($(wildcard $(VALGRIND_INCLUDE)/pub_tool_tooliface.h),)
$(BUILD)/bin/pt-record: | $(VALGRIND_TOOL)
else
$(BUILD)/bin/pt-record: | no-software-engine
endif

.PHONY: no-software-engine
no-software-engine:
	@echo "Valgrind's headers are missing, so pt-record is built without its software engine." >&2

$(BUILD)/obj/pt-record/engines/valgrind/tool/%.o: pt-record/engines/valgrind/tool/%.c
	@mkdir -p $(@D)
	$(CC) $(VALGRIND_TIDY_FLAGS) $(WARNINGS) -O2 -g -fno-strict-aliasing -fno-builtin -fno-pie \
		-fno-stack-protector -U_FORTIFY_SOURCE -MMD -MP -c -o $@ $<

$(VALGRIND_TOOL): $(VALGRIND_SOURCES:%.c=$(BUILD)/obj/%.o)
	@mkdir -p $(@D)
	$(CC) -o $@ $^ -static -nodefaultlibs -nostartfiles -u _start -Wl,--build-id=none \
		-Wl,-Ttext-segment=$(shell pkg-config --variable=valt_load_address valgrind) \
		$(VALGRIND_OVERRIDES:%=-Wl,--wrap=%) $(shell pkg-config --libs valgrind)
