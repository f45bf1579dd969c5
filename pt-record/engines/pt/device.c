#include "pt-record/engines/pt/device.h"

#include <cpuid.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/util/notice.h"
#include "pt-record/perf/event.h"
#include "pt-record/settings/pt_terms.h"
#include "pt-record/system/kernel_settings.h"

#define DEVICE "/sys/bus/event_source/devices/intel_pt"
#define PREFERRED_MTC_PERIOD 3 /* as perf has it */
/* Timing packets go on outside an address filter, and at the usual period would fill a ring in a
 * fraction of a second. Beyond this period, a TMA packet no longer has all the bits of an MTC. */
#define FILTERED_MTC_PERIOD 8

/* A term needs the capability. If it has `values`, the bit for its value must be set in that
 * capability too. */
static const struct requirement {
	const char *term, *capability, *values;
} requirements[] = {
	{ "cyc", "psb_cyc", NULL },
	{ "cyc_thresh", "psb_cyc", "cycle_thresholds" },
	{ "psb_period", "psb_cyc", "psb_periods" },
	{ "mtc", "mtc", NULL },
	{ "mtc_period", "mtc", "mtc_periods" },
	{ "ptw", "ptwrite", NULL },
	{ "fup_on_ptw", "ptwrite", NULL },
	{ "pwr_evt", "power_event_trace", NULL },
	{ "event", "event_trace", NULL },
	{ "notnt", "tnt_disable", NULL },
};

bool pt_device_exists(void)
{
	return access(DEVICE "/type", F_OK) == 0;
}

static bool is_intel(void)
{
	unsigned signature = 0;

	__get_cpuid_max(0, &signature);
	return signature == signature_INTEL_ebx;
}

static const char *reason_for_absence(void)
{
	const unsigned hypervisor_bit = 1U << 31, trace_bit = 1U << 25;
	unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

	if (!is_intel())
		return "its CPU is not Intel's";
	if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & trace_bit))
		return "the CPU has it, but the kernel has no driver for it or /sys is not mounted";
	if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & hypervisor_bit))
		return "it is a virtual machine, and the host does not pass PT through";
	return "its CPU is older than Broadwell";
}

int pt_device_type(struct error *err, const char *hardware_option, uint32_t *ret)
{
	if (pt_device_exists()) {
		*ret = (uint32_t)kernel_setting(DEVICE "/type", 10, 0);
		return 0;
	}
	error_set(
		err,
		"this machine has no Intel PT: %s; use --engine sample, or start the program with pt-record run --engine software",
		reason_for_absence());
	return hardware_option ? error_append(err, ", and without %s", hardware_option) : -1;
}

uint64_t pt_device_capability(const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), DEVICE "/caps/%s", name);
	return (uint64_t)kernel_setting(path, 16, 0);
}

bool pt_device_can_pause(uint32_t type)
{
	struct perf_event_attr attributes = event_attributes(type, PT_CONFIG_PT);

	event_set_aux_action(&attributes, AUX_START_PAUSED);

	AUTO(close_fd) int fd = event_open(&attributes, 0, ANY_CPU, -1);

	return fd >= 0;
}

void pt_device_list_capabilities(struct buffer *text)
{
	glob_t files;

	if (glob(DEVICE "/{caps/*,*_ratio}", GLOB_BRACE, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		struct short_text value = kernel_setting_text(files.gl_pathv[i]);

		buffer_printf(text, "%s%s=%.*s", i ? " " : "", path_last_part(files.gl_pathv[i]),
			      (int)strcspn(value.text, "\n"), value.text);
	}
	globfree(&files);
}

/* The preferred value, else the nearest lower one, else the lowest. */
static uint64_t nearest_value(const char *capability, unsigned preferred)
{
	uint64_t values = pt_device_capability(capability);
	uint64_t not_above = values & ((UINT64_C(2) << preferred) - 1);

	if (not_above)
		return 63 - (uint64_t)__builtin_clzll(not_above);
	return values ? (uint64_t)__builtin_ctzll(values) : 0;
}

static uint64_t config_for(const struct settings *settings)
{
	uint64_t config = PT_CONFIG_PT | PT_CONFIG_BRANCH | PT_CONFIG_TSC;

	if (pt_device_capability("mtc")) {
		config |= PT_CONFIG_MTC;
		pt_term_set(&config, "mtc_period",
			    nearest_value("mtc_periods", settings->filters.count
								 ? FILTERED_MTC_PERIOD
								 : PREFERRED_MTC_PERIOD));
	}
	if (pt_device_capability("psb_cyc"))
		pt_term_set(&config, "psb_period",
			    nearest_value("psb_periods", pt_psb_period_for(settings->ring_size)));
	if (settings->resolution != RESOLUTION_LOW && pt_device_capability("psb_cyc")) {
		config |= PT_CONFIG_CYC;
		pt_term_set(&config, "cyc_thresh", nearest_value("cycle_thresholds", 1));
	} else if (settings->resolution != RESOLUTION_LOW) {
		notice("this CPU cannot count cycles in its trace, so times are coarse");
	}
	if (settings->resolution == RESOLUTION_HIGH)
		config |= PT_CONFIG_NORETCOMP;
	return settings->ptwrite ? config | PT_CONFIG_PTW | PT_CONFIG_FUP_ON_PTW : config;
}

static int check_requirement(struct error *err, const struct requirement *requirement,
			     uint64_t config)
{
	uint64_t value = pt_term_get(config, requirement->term);
	bool zero_counts = strcmp(requirement->term, "mtc_period") == 0 && (config & PT_CONFIG_MTC);

	if (!value && !zero_counts)
		return 0;
	if (!pt_device_capability(requirement->capability))
		return error_usage(err,
				   "this CPU lacks the capability %s, which the PT term %s needs",
				   requirement->capability, requirement->term);

	uint64_t values =
		requirement->values ? pt_device_capability(requirement->values) : UINT64_MAX;

	if (values >> value & 1)
		return 0;
	error_usage(err, "this CPU does not have %s=%" PRIu64 "; it has", requirement->term, value);
	for (unsigned valid = 0; valid < 16; valid++) {
		if (values >> valid & 1)
			error_append(err, " %u", valid);
	}
	return -1;
}

int pt_device_choose_config(struct error *err, const struct settings *settings, uint64_t *ret)
{
	*ret = config_for(settings);
	if (settings->pt_terms && pt_terms_parse(err, settings->pt_terms, ret) < 0)
		return -1;
	for (size_t i = 0; i < COUNT_OF(requirements); i++) {
		if (check_requirement(err, &requirements[i], *ret) < 0)
			return -1;
	}
	if ((*ret & PT_CONFIG_FUP_ON_PTW) && !(*ret & PT_CONFIG_PTW))
		return error_usage(err, "--pt-terms: fup_on_ptw needs ptw");
	if (!(*ret & PT_CONFIG_PT))
		return error_usage(err, "--pt-terms: pt must stay 1; branch=0 turns branches off");
	if (!(*ret & PT_CONFIG_TSC) && !settings->per_thread)
		return error_usage(
			err,
			"--pt-terms: without tsc, threads can be told apart only with --per-thread");
	return 0;
}

void pt_device_describe(struct capture_info *info)
{
	unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

	if (is_intel() && __get_cpuid(1, &eax, &ebx, &ecx, &edx)) {
		unsigned family = eax >> 8 & 0xf;

		info->cpu_family = family + (family == 0xf ? eax >> 20 & 0xff : 0);
		info->cpu_model = (eax >> 4 & 0xf) | (eax >> 12 & 0xf0);
		info->cpu_stepping = eax & 0xf;
	}

	struct short_text ratio = kernel_setting_text(DEVICE "/tsc_art_ratio");
	char *rest;

	info->tsc_ctc_numerator = strtoull(ratio.text, &rest, 10);
	info->tsc_ctc_denominator = *rest == ':' ? strtoull(rest + 1, NULL, 10) : 0;
	info->nominal_ratio = (uint64_t)kernel_setting(DEVICE "/max_nonturbo_ratio", 10, 0);
	if (!info->nominal_ratio && info->tsc.mult) /* the TSC's rate, in units of 100 MHz */
		info->nominal_ratio =
			((UINT64_C(10) << info->tsc.shift) + info->tsc.mult / 2) / info->tsc.mult;
}
