/* What the packet readers need to know about the traced CPU, and about the CPU that decodes. */
#pragma once

#include "pt-decode/pt/packets/clock.h"
#include "pt-decode/settings/settings.h"

struct trace_config {
	struct clock_config clock;
	struct errata errata;
	bool is_untimed; /* the offset in the trace, in bits, stands for time */
	bool reads_wide; /* only if cpu_reads_wide_packets */
};

struct trace_config trace_config_of(const struct settings *settings);

bool cpu_reads_wide_packets(void);
