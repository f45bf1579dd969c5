#include "common/cli/options.h"

#include <strings.h>

#include "common/io/output.h"
#include "common/util/text.h"
#include "common/util/units.h"

enum {
	HELP_COLUMN = 30,
	HELP_WIDTH = 100
};

static const struct option_spec standard_options[] = {
	{ "help", 'h', OPTION_FLAG, NULL, NULL, "show this text" },
	{ "version", 0, OPTION_FLAG, NULL, NULL, "show the version" },
};

static void write_wrapped(struct output *out, size_t column, const char *text)
{
	if (column + 2 > HELP_COLUMN) {
		output_char(out, '\n');
		column = 0;
	}
	while (*text) {
		size_t length = strcspn(text, " ");

		if (column > HELP_COLUMN && column + 1 + length > HELP_WIDTH) {
			output_char(out, '\n');
			column = 0;
		}
		size_t spaces = column < HELP_COLUMN ? HELP_COLUMN - column : 1;

		output_printf(out, "%*s%.*s", (int)spaces, "", (int)length, text);
		column += spaces + length;
		text += length + strspn(text + length, " ");
	}
	output_char(out, '\n');
}

static void write_option(struct output *out, const struct option_spec *option)
{
	size_t line_start = out->used;

	if (option->type == OPTION_HEADING) {
		output_printf(out, "\n%s\n", option->help);
		return;
	}
	if (option->letter)
		output_printf(out, "  -%c, --%s", option->letter, option->name);
	else
		output_printf(out, "      --%s", option->name);
	if (option->value)
		output_printf(out, " %s", option->value);
	write_wrapped(out, out->used - line_start, option->help);
}

static void write_paragraph(struct output *out, const char *text)
{
	output_text(out, text);
	if (!ends_with(text, "\n"))
		output_char(out, '\n');
}

static int answer(struct error *err, const struct command_spec *command, bool wants_help)
{
	AUTO(output_deinit) struct output out = { 0 };

	if (output_open(err, &out, NULL, 0) < 0)
		return -1;
	if (!wants_help) {
		output_printf(&out, "%.*s %s\n", (int)strcspn(command->name, " "), command->name,
			      PT_TOOLS_VERSION);
		return output_finish(err, &out);
	}
	write_paragraph(&out, command->usage);
	if (!command->option_count || command->options[0].type != OPTION_HEADING)
		output_char(&out, '\n');
	for (size_t i = 0; i < command->option_count; i++)
		write_option(&out, &command->options[i]);
	for (size_t i = 0; i < COUNT_OF(standard_options); i++)
		write_option(&out, &standard_options[i]);
	if (command->examples) {
		output_char(&out, '\n');
		write_paragraph(&out, command->examples);
	}
	return output_finish(err, &out);
}

static int parse_choice(struct error *err, const char *what, const char *choices, const char *text,
			int *ret)
{
	const char *choice = choices;

	for (int index = 0; *choice; index++) {
		size_t length = strcspn(choice, "|");

		if (strlen(text) == length && strncasecmp(text, choice, length) == 0) {
			*ret = index;
			return 0;
		}
		choice += length + (choice[length] == '|');
	}
	return error_usage(err, "%s takes %s, not '%s'", what, choices, text);
}

static int store_value(struct error *err, const struct option_spec *option, const char *text)
{
	char what[64] = "--";

	strncat(what, option->name, sizeof(what) - 3);
	switch (option->type) {
	case OPTION_LIST:
		return ARRAY_PUSH(err, (string_list *)option->target, text);
	case OPTION_NUMBER:
		return parse_number(err, what, text, option->target);
	case OPTION_DURATION:
		return parse_duration(err, what, text, option->target);
	case OPTION_SIZE:
		return parse_size(err, what, text, option->target);
	case OPTION_CHOICE:
		return parse_choice(err, what, option->value, text, option->target);
	default:
		*(const char **)option->target = text;
		return 0;
	}
}

/* Sets `value` to the option's value if that is part of the same word, and otherwise to NULL. */
static const struct option_spec *find_option(const struct option_spec *options, size_t count,
					     const char *word, const char **value)
{
	const char *name = word + (word[1] == '-' ? 2 : 1);
	size_t length = strcspn(name, "=");

	*value = name[length] ? name + length + 1 : NULL;
	for (size_t i = 0; i < count; i++) {
		const struct option_spec *option = &options[i];

		if (option->name && strlen(option->name) == length &&
		    memcmp(option->name, name, length) == 0)
			return option;
		if (length == 1 && option->letter == *name)
			return option;
	}
	/* Only a number may be joined to its letter, as in -j4: -outpt must not mean -o utpt. */
	for (size_t i = 0; i < count; i++) {
		if (options[i].letter == word[1] && word[2] >= '0' && word[2] <= '9') {
			*value = word + 2;
			return &options[i];
		}
	}
	return NULL;
}

static int refuse_option(struct error *err, const struct command_spec *command, const char *word)
{
	char wanted[64] = "--", candidate[64] = "--";
	struct suggestions close = { .wanted = wanted };

	strncat(wanted, word + strspn(word, "-"), sizeof(wanted) - 3);
	for (size_t i = 0; i < command->option_count; i++) {
		if (!command->options[i].name)
			continue;
		candidate[2] = '\0';
		suggestions_offer(&close, strncat(candidate, command->options[i].name,
						  sizeof(candidate) - 3));
	}
	error_usage(err, "unknown option %s (see %s --help)", word, command->name);
	return suggestions_append(err, &close);
}

/* Returns how many following words it used, or -1. */
static int apply_option(struct error *err, const struct option_spec *option, const char *value,
			const char *next_word)
{
	if (option->type == OPTION_FLAG) {
		if (value)
			return error_usage(err, "--%s takes no value", option->name);
		*(bool *)option->target = true;
		return 0;
	}
	if (value)
		return store_value(err, option, value);
	if (option->type == OPTION_OPTIONAL_STRING && (!next_word || next_word[0] == '-'))
		return store_value(err, option, "");
	if (!next_word)
		return error_usage(err, "--%s needs a value: %s", option->name, option->value);
	return store_value(err, option, next_word) < 0 ? -1 : 1;
}

int options_parse(struct error *err, const struct command_spec *command, int argc, char **argv,
		  string_list *operands)
{
	bool options_ended = false;

	for (int i = 1; i < argc; i++) {
		const char *word = argv[i], *value;

		if (options_ended || word[0] != '-' || !word[1]) {
			options_ended |= command->stops_at_operand;
			if (ARRAY_PUSH(err, operands, word) < 0)
				return -1;
			continue;
		}
		if (strcmp(word, "--") == 0) {
			options_ended = true;
			continue;
		}
		const struct option_spec *option =
			find_option(command->options, command->option_count, word, &value);

		if (!option) {
			option = find_option(standard_options, COUNT_OF(standard_options), word,
					     &value);
			return option ? answer(err, command, option->letter == 'h')
				      : refuse_option(err, command, word);
		}
		int used = apply_option(err, option, value, i + 1 < argc ? argv[i + 1] : NULL);

		if (used < 0)
			return -1;
		i += used;
	}
	return 1;
}
