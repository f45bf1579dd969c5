#include "pt-decode/pt/packets/trace_config.h"

/* The extensions that wide_packets.c is compiled for. */
bool cpu_reads_wide_packets(void)
{
	return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vbmi") &&
	       __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
	       __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512bw");
}

struct trace_config trace_config_of(const struct settings *settings)
{
	const struct capture_info *info = &settings->info;
	struct trace_config config = { .is_untimed = settings->is_untimed };

	config.clock = (struct clock_config){
		.mtc_period = info->pt_config >> PT_MTC_PERIOD_SHIFT & 0xf,
		.tsc_ctc_numerator = (uint32_t)info->tsc_ctc_numerator,
		.tsc_ctc_denominator = (uint32_t)info->tsc_ctc_denominator,
		.nominal_ratio = (uint8_t)info->nominal_ratio,
	};
	/* Older kernels do not report the nominal ratio, which is the TSC's rate over 100 MHz. */
	if (!info->nominal_ratio && info->tsc.mult)
		config.clock.nominal_ratio =
			(uint8_t)((((unsigned __int128)20 << info->tsc.shift) / info->tsc.mult +
				   1) /
				  2);
	config.errata = errata_of_cpu(info->cpu_family, info->cpu_model);
	/* The libipt engine reads without vectors, so that comparing the engines also checks the
	 * two readers. */
	config.reads_wide = settings->options.engine == ENGINE_FAST && cpu_reads_wide_packets();
	return config;
}
