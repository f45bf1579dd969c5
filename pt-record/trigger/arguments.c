#include "pt-record/trigger/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "pt-record/system/process_memory.h"

#define STRING_LIMIT 200 /* bytes, with doubled quotes counted twice */
#define VALUE_SIZE (STRING_LIMIT + sizeof("\"\"..."))

_Static_assert(ARGUMENT_LIMIT *(VALUE_SIZE + sizeof(" arg0=")) <= SHOWN_ARGUMENTS_SIZE,
	       "all arguments must fit");

/* Returns how many leading bytes could be had. */
static size_t read_memory(const struct call_event *event, enum string_source source,
			  uint64_t address, void *data, size_t size)
{
	uint64_t offset = address - event->registers[GPR_SP];
	struct memory_region region;

	if (source == STRINGS_NONE)
		return 0;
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
	unsigned unused_bits = 64 - 8 * operand->size;

	if (operand->kind == OPERAND_UNKNOWN)
		return false;
	if (operand->kind != OPERAND_MEMORY)
		value = operand->kind == OPERAND_REGISTER ? base : (uint64_t)operand->value;
	else if ((!event->is_stopped && address - event->registers[GPR_SP] >= event->stack.size) ||
		 read_memory(event, event->is_stopped ? STRINGS_ALL : STRINGS_CONSTANT, address,
			     &value, operand->size) != operand->size)
		return false;
	value <<= unused_bits;
	*ret = operand->is_signed ? (uint64_t)((int64_t)value >> unused_bits)
				  : value >> unused_bits;
	return true;
}

/* 32-bit functions have their arguments on the stack. */
struct argument_values arguments_at(const struct site *site, const struct call_event *event)
{
	struct argument_values arguments = { .strings_have_lengths = site->strings_have_lengths };

	for (size_t i = 0; i < ARGUMENT_LIMIT && !event->is_32_bit; i++)
		arguments.is_known[i] = evaluate(&site->arguments[i], event, &arguments.values[i]);
	return arguments;
}

bool arguments_include_strings(const struct settings *settings)
{
	ARRAY_EACH(shown, &settings->shown_arguments) {
		if (shown->format == ARGUMENT_STRING)
			return true;
	}
	return false;
}

/* False if the string ends in memory that cannot be read. */
static bool quote_string(const struct argument_values *arguments, size_t number,
			 const struct call_event *event, enum string_source source, char *text)
{
	bool has_length = arguments->strings_have_lengths && number + 1 < ARGUMENT_LIMIT;
	uint64_t length = has_length ? arguments->values[number + 1] : UINT64_MAX;
	char bytes[STRING_LIMIT + 1];
	size_t wanted = min_u64(length, sizeof(bytes)), taken = 0, at = 0;
	size_t count = read_memory(event, source, arguments->values[number], bytes, wanted);
	size_t end = strnlen(bytes, count);

	if (source == STRINGS_NONE || (end == count && count < wanted) ||
	    (arguments->strings_have_lengths && !has_length))
		return false;
	text[at++] = '"';
	for (; taken < end && at + (bytes[taken] == '"') <= STRING_LIMIT; taken++) {
		if (bytes[taken] == '"')
			text[at++] = '"';
		text[at++] = bytes[taken];
	}
	snprintf(text + at, VALUE_SIZE - at, "\"%s",
		 taken < (has_length ? length : end) ? "..." : "");
	return true;
}

void arguments_describe(const struct settings *settings, const struct argument_values *arguments,
			const struct call_event *event, enum string_source source,
			struct shown_arguments *ret)
{
	size_t length = 0;

	*ret = (struct shown_arguments){ 0 };
	ARRAY_EACH(shown, &settings->shown_arguments) {
		uint64_t value = arguments->values[shown->number];
		char text[VALUE_SIZE];

		snprintf(text, sizeof(text),
			 shown->format == ARGUMENT_HEX ? "0x%" PRIx64 : "%" PRId64, value);
		if (!arguments->is_known[shown->number] ||
		    (shown->format == ARGUMENT_STRING &&
		     !quote_string(arguments, shown->number, event, source, text))) {
			ret->left_out = true;
			continue;
		}
		length += (size_t)snprintf(ret->text + length, sizeof(ret->text) - length,
					   "%sarg%u=%s", length ? " " : "", shown->number, text);
	}
}
