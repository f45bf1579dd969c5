/* Command lines. Long options take one dash or two, and are never abbreviated. */
#pragma once

#include "common/util/array.h"

typedef ARRAY(const char *) string_list;

enum option_type {
	OPTION_HEADING, /* only `help` is used */
	OPTION_FLAG, /* bool */
	OPTION_STRING, /* const char * */
	OPTION_LIST, /* string_list; may be repeated */
	OPTION_NUMBER, /* uint64_t */
	OPTION_DURATION, /* uint64_t, nanoseconds */
	OPTION_SIZE, /* uint64_t, bytes */
	OPTION_CHOICE, /* int or enum: the index of a word in `value`, "a|b|c", in any case */
	OPTION_OPTIONAL_STRING, /* const char *; "" at the end or before another option */
};

struct option_spec {
	const char *name;
	char letter; /* 0 for none */
	enum option_type type;
	void *target; /* the variable to set; left alone unless the option is given */
	const char *value; /* what --help shows for the value */
	const char *help;
};

struct command_spec {
	const char *name;
	const char *usage; /* the text above the options in --help */
	const char *examples; /* the text below them */
	const struct option_spec *options;
	size_t option_count;
	bool stops_at_operand; /* what follows the first operand belongs to another program */
};

/* Skips argv[0]. Returns 1 to go on, 0 after answering --help or --version, or -1. */
int options_parse(struct error *err, const struct command_spec *command, int argc, char **argv,
		  string_list *operands);
