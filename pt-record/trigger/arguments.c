#include "pt-record/trigger/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "pt-record/system/process_memory.h"

/* A doubled quote counts twice towards the limit. */
#define VALUE_SIZE (STRING_LIMIT + sizeof("\"\"..."))

_Static_assert(ARGUMENT_LIMIT *(VALUE_SIZE + sizeof(" arg0=")) <= SHOWN_ARGUMENTS_SIZE,
	       "all arguments must fit");

/* Returns how many leading bytes could be read. */
static size_t read_memory(const struct call_event *event, enum string_source source,
			  uint64_t address, void *data, size_t size)
{
	uint64_t offset = address - event->registers[GPR_SP];
	struct memory_region region;

	if (source == STRINGS_CONSTANT && !event->is_32_bit && offset < event->stack.size) {
		size = min_u64(size, event->stack.size - offset);
		memcpy(data, event->stack.data + offset, size);
		return size;
	}
	if (source == STRINGS_CONSTANT &&
	    !(memory_region_at(event->pid, address, &region) && region.inode &&
	      !region.is_writable && !region.is_shared))
		return 0;
	return memory_read(event->tid, address, data, size);
}

static bool evaluate(const struct operand *operand, const struct call_event *event, uint64_t *ret)
{
	uint64_t base = event->registers[operand->general_register % GPR_COUNT], value = 0;
	uint64_t address = base + (uint64_t)operand->value;

	if (operand->kind == OPERAND_UNKNOWN)
		return false;
	if (operand->kind != OPERAND_MEMORY)
		value = operand->kind == OPERAND_REGISTER ? base : (uint64_t)operand->value;
	else if ((!event->is_stopped && address - event->registers[GPR_SP] >= event->stack.size) ||
		 read_memory(event, event->is_stopped ? STRINGS_ALL : STRINGS_CONSTANT, address,
			     &value, operand->size) != operand->size)
		return false;
	*ret = operand_narrow(operand, value);
	return true;
}

/* 32-bit functions have their arguments on the stack. */
struct argument_values arguments_at(const struct site *site, const struct call_event *event)
{
	struct argument_values arguments = { .strings_have_lengths = site->strings_have_lengths };

	for (size_t i = 0; i < ARGUMENT_LIMIT && !event->is_32_bit; i++)
		arguments.known |= evaluate(&site->arguments[i], event, &arguments.values[i]) << i;
	return arguments;
}

bool arguments_read_key(const struct settings *settings, const struct site *site,
			const struct call_event *event, uint64_t *ret)
{
	return settings->has_key && site && site_was_named(site) && !event->is_32_bit &&
	       evaluate(&site->arguments[settings->key_arguments[site->role == SITE_UNTIL]], event,
			ret);
}

size_t arguments_count_strings(const struct settings *settings)
{
	size_t count = 0;

	ARRAY_EACH(shown, &settings->shown_arguments)
		count += shown->format == ARGUMENT_STRING;
	return count;
}

static bool is_known(const struct argument_values *arguments, size_t number)
{
	return number < ARGUMENT_LIMIT && arguments->known >> number & 1;
}

/* False if the string's address or length is not known. Sets `ret` to UINT64_MAX for a string that
 * ends at a zero byte. */
static bool find_length(const struct argument_values *arguments, size_t number, uint64_t *ret)
{
	if (!is_known(arguments, number) ||
	    (arguments->strings_have_lengths && !is_known(arguments, number + 1)))
		return false;
	*ret = arguments->strings_have_lengths ? arguments->values[number + 1] : UINT64_MAX;
	return true;
}

void arguments_read_strings(const struct settings *settings,
			    const struct argument_values *arguments, const struct call_event *event,
			    enum string_source source, struct argument_strings *strings)
{
	struct argument_string *next = strings->all;

	ARRAY_EACH(shown, &settings->shown_arguments) {
		struct argument_string *string = shown->format == ARGUMENT_STRING ? next++ : NULL;
		uint64_t length;

		if (!string || string->is_read || !find_length(arguments, shown->number, &length))
			continue;

		size_t wanted = min_u64(length, sizeof(string->text) - 1);
		size_t count = read_memory(event, source, arguments->values[shown->number],
					   string->text, wanted);

		string->text[count] = '\0';
		string->is_read = count == wanted || strlen(string->text) < count;
	}
}

static bool quote_string(const struct argument_values *arguments, size_t number,
			 const struct argument_string *string, char *text)
{
	size_t end = strnlen(string->text, sizeof(string->text)), taken = 0, at = 0;
	uint64_t length;

	if (!string->is_read || !find_length(arguments, number, &length))
		return false;
	text[at++] = '"';
	for (; taken < end && at + (string->text[taken] == '"') <= STRING_LIMIT; taken++) {
		if (string->text[taken] == '"')
			text[at++] = '"';
		text[at++] = string->text[taken];
	}
	snprintf(text + at, VALUE_SIZE - at, "\"%s",
		 taken < (length == UINT64_MAX ? end : length) ? "..." : "");
	return true;
}

void arguments_describe(const struct settings *settings, const struct argument_values *arguments,
			const struct argument_strings *strings, struct shown_arguments *ret)
{
	const struct argument_string *string = strings->all;
	size_t length = 0;

	*ret = (struct shown_arguments){ 0 };
	ARRAY_EACH(shown, &settings->shown_arguments) {
		char text[VALUE_SIZE];

		snprintf(text, sizeof(text),
			 shown->format == ARGUMENT_HEX ? "0x%" PRIx64 : "%" PRId64,
			 arguments->values[shown->number]);
		if (shown->format == ARGUMENT_STRING
			    ? !quote_string(arguments, shown->number, string++, text)
			    : !is_known(arguments, shown->number)) {
			ret->left_out = true;
			continue;
		}
		length += (size_t)snprintf(ret->text + length, sizeof(ret->text) - length,
					   "%sarg%u=%s", length ? " " : "", shown->number, text);
	}
}
