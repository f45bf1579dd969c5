#include "pt-record/settings/pt_terms.h"

#include <inttypes.h>

#include "common/util/text.h"
#include "common/util/units.h"

#define LONGEST_PSB_PERIOD 3 /* perf's default */

/* The bits are those of the CPU's IA32_RTIT_CTL register, so they never move. */
static const struct pt_term {
	const char *name;
	unsigned shift, width;
} terms[] = {
	{ "pt", 0, 1 },		 { "branch", 13, 1 },	  { "tsc", 10, 1 },
	{ "mtc", 9, 1 },	 { "mtc_period", 14, 4 }, { "cyc", 1, 1 },
	{ "cyc_thresh", 19, 4 }, { "psb_period", 24, 4 }, { "noretcomp", 11, 1 },
	{ "ptw", 12, 1 },	 { "fup_on_ptw", 5, 1 },  { "pwr_evt", 4, 1 },
	{ "event", 31, 1 },	 { "notnt", 55, 1 },
};

static const struct pt_term *find_term(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(terms); i++) {
		if (strcmp(terms[i].name, name) == 0)
			return &terms[i];
	}
	return NULL;
}

static uint64_t largest_value(const struct pt_term *term)
{
	return (UINT64_C(1) << term->width) - 1;
}

uint64_t pt_term_get(uint64_t config, const char *name)
{
	const struct pt_term *term = find_term(name);

	return config >> term->shift & largest_value(term);
}

void pt_term_set(uint64_t *config, const char *name, uint64_t value)
{
	const struct pt_term *term = find_term(name);

	*config = (*config & ~(largest_value(term) << term->shift)) | value << term->shift;
}

static int refuse_term(struct error *err, const char *name)
{
	struct suggestions close = { .wanted = name };

	for (size_t i = 0; i < COUNT_OF(terms); i++)
		suggestions_offer(&close, terms[i].name);
	error_usage(err, "--pt-terms: there is no term '%s' (man pt-record lists them)", name);
	return suggestions_append(err, &close);
}

int pt_terms_parse(struct error *err, const char *text, uint64_t *config)
{
	AUTO(free_memory) char *copy = strdup(text);

	if (!copy)
		return error_memory(err);
	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		const char *name = strsep(&word, "=");
		const struct pt_term *term = find_term(name);
		uint64_t value = 1;

		if (!term)
			return refuse_term(err, name);
		if (word && parse_number(err, name, word, &value) < 0)
			return -1;
		if (value > largest_value(term))
			return error_usage(err, "--pt-terms: %s is at most %" PRIu64, name,
					   largest_value(term));
		pt_term_set(config, name, value);
	}
	return 0;
}

void pt_terms_format(struct buffer *text, uint64_t config)
{
	const char *separator = "";

	for (size_t i = 0; i < COUNT_OF(terms); i++) {
		uint64_t value = pt_term_get(config, terms[i].name);

		if (!value)
			continue;
		buffer_printf(text, "%s%s", separator, terms[i].name);
		if (terms[i].width > 1)
			buffer_printf(text, "=%" PRIu64, value);
		separator = ",";
	}
}

/* The trace before a ring's first PSB cannot be decoded, so a small ring needs PSBs closer
 * together. */
unsigned pt_psb_period_for(uint64_t ring_size)
{
	unsigned period = LONGEST_PSB_PERIOD;

	while (period && ring_size && pt_psb_period_bytes(period) > ring_size / 8)
		period--;
	return period;
}
