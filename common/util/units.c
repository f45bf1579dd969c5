#include "common/util/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

struct unit {
	const char *suffix;
	uint64_t scale;
};

static const struct unit time_units[] = {
	{ "ns", 1 },
	{ "us", 1000 },
	{ "\xc2\xb5s", 1000 },
	{ "ms", 1000000 },
	{ "s", NS_PER_SECOND },
	{ "min", 60 * NS_PER_SECOND },
	{ "h", 3600 * NS_PER_SECOND },
};

static const struct unit size_units[] = {
	{ "", 1 },	   { "B", 1 },	       { "K", KIB },	    { "KB", KIB },
	{ "KiB", KIB },	   { "M", MIB },       { "MB", MIB },	    { "MiB", MIB },
	{ "G", KIB *MIB }, { "GB", KIB *MIB }, { "GiB", KIB *MIB },
};

int parse_number(struct error *err, const char *what, const char *text, uint64_t *ret)
{
	char *end;

	errno = 0;
	uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);

	if (!isdigit((unsigned char)*text) || *end || errno)
		return error_usage(err, "%s takes a whole number, not '%s'", what, text);
	*ret = value;
	return 0;
}

/* In integers, so that nanoseconds stay exact. */
static bool parse_scaled(const char *text, const struct unit *units, size_t count, uint64_t *ret)
{
	unsigned __int128 digits = 0, divisor = 1;
	bool in_fraction = false;
	int digit_count = 0;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
		if (*text == '.') {
			in_fraction = true;
			continue;
		}
		digits = digits * 10 + (unsigned)(*text - '0');
		divisor *= in_fraction ? 10 : 1;
		if (++digit_count > 24)
			return false;
	}
	text += *text == ' ';
	for (size_t i = 0; i < count && digit_count; i++) {
		if (strcasecmp(text, units[i].suffix) == 0) {
			digits = digits * units[i].scale / divisor;
			*ret = (uint64_t)digits;
			return digits <= UINT64_MAX;
		}
	}
	return digit_count && !digits && !*text && (*ret = 0, true);
}

int parse_duration(struct error *err, const char *what, const char *text, uint64_t *ret)
{
	if (!parse_scaled(text, time_units, COUNT_OF(time_units), ret))
		return error_usage(
			err, "%s takes a duration with ns, us, ms or s, such as 5ms, not '%s'",
			what, text);
	return 0;
}

int parse_size(struct error *err, const char *what, const char *text, uint64_t *ret)
{
	if (!parse_scaled(text, size_units, COUNT_OF(size_units), ret))
		return error_usage(err, "%s takes a size with K, M or G, such as 4M, not '%s'",
				   what, text);
	return 0;
}

struct short_text format_duration(uint64_t ns)
{
	static const char *const suffixes[] = { "us", "ms", "s" };
	struct short_text result;
	double value = (double)ns / 1000;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < COUNT_OF(suffixes); unit++)
		value /= 1000;
	int decimals = (value < 99.95) + (value < 9.995);

	if (ns < 1000)
		snprintf(result.text, sizeof(result.text), "%" PRIu64 " ns", ns);
	else
		snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, value,
			 suffixes[unit]);
	return result;
}

struct short_text format_size(uint64_t bytes)
{
	static const char *const suffixes[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	struct short_text result;
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < COUNT_OF(suffixes); unit++)
		value /= 1024;
	snprintf(result.text, sizeof(result.text), "%.*f %s", unit > 0, value, suffixes[unit]);
	return result;
}

static int parse_time_bound(struct error *err, const char *text, struct time_bound *bound)
{
	if (!*text)
		return 0;
	if (*text != '+' && *text != '-')
		return parse_number(err, "--time", text, &bound->ns);
	bound->origin = *text == '+' ? TIME_AFTER_START : TIME_BEFORE_END;
	return parse_duration(err, "--time", text + 1, &bound->ns);
}

int parse_time_range(struct error *err, const char *text, struct time_range *ret)
{
	*ret = (struct time_range){ .to.ns = UINT64_MAX };
	if (!text)
		return 0;
	const char *dots = strstr(text, "..");
	AUTO(free_memory) char *from = strndup(text, dots ? (size_t)(dots - text) : 0);

	if (!from)
		return error_memory(err);
	if (!dots || parse_time_bound(err, from, &ret->from) < 0 ||
	    parse_time_bound(err, dots + 2, &ret->to) < 0)
		return error_usage(
			err,
			"--time takes FROM..TO, each a time_ns value, +DURATION from the start, -DURATION from the end or nothing, as in +1ms..+2ms; not '%s'",
			text);
	bool reversed = ret->from.origin == TIME_BEFORE_END ? ret->from.ns < ret->to.ns
							    : ret->from.ns > ret->to.ns;

	if (ret->from.origin == ret->to.origin && reversed)
		return error_usage(err, "--time %s ends before it begins; swap the two", text);
	return 0;
}

uint64_t time_bound_resolve(struct time_bound bound, uint64_t trace_start, uint64_t trace_end)
{
	if (bound.origin == TIME_AFTER_START)
		return trace_start + min_u64(bound.ns, UINT64_MAX - trace_start);
	if (bound.origin == TIME_BEFORE_END)
		return trace_end - min_u64(bound.ns, trace_end);
	return bound.ns;
}
