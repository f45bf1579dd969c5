#include "pt-decode/output/edge_facts.h"

#include <inttypes.h>

#include "pt-decode/code/retpoline.h"
#include "pt-decode/code/unwind.h"

static void add_call_facts(const struct edge_key *key, struct edge *edge)
{
	const struct code_address *from = &key->from;
	uint64_t table = from->function->exception_table;

	if (!(key->flags & EDGE_INDIRECT) && (key->to.address == from->address + key->size ||
					      retpoline_size(code_address_bytes(from, 0))))
		edge->flags |= EDGE_PUSH_ONLY;
	uint64_t pad = table ? unwind_landing_pad(from->image->elf, from->function->start, table,
						  from->link_address + key->size - 1)
			     : 0;

	if (pad)
		edge->landing_pad = pad + (from->address - from->link_address);
}

/* The edge flags of a retpoline's return. The whole retpoline must match, since its last bytes
 * could also be the end of a longer instruction. */
static unsigned return_flags(const struct code_address *at)
{
	struct span last = code_address_bytes(at, RETPOLINE_LAST_BYTES);

	if (last.size < RETPOLINE_LAST_BYTES ||
	    !retpoline_return_flags((struct span){ last.data, RETPOLINE_LAST_BYTES }))
		return 0;
	for (uint64_t back = 9; back < RETPOLINE_MOST_BYTES; back++) {
		struct span code = code_address_bytes(at, back);

		if (code.size && code.data[0] == 0xe8 && retpoline_size(code) == back + 1)
			return retpoline_return_flags((struct span){ code.data, back });
	}
	return 0;
}

/* If a function has no frame, the unwind entry of its cold part looks like any function's. But GCC
 * writes that entry straight after the parent's, and puts the code at a lower address. */
static bool enters_cold_part(const struct edge_key *key)
{
	const struct code_function *from = key->from.function, *to = key->to.function;

	if (!to || from == to || key->from.image != key->to.image || (key->flags & EDGE_FAR))
		return false;
	if (to->flags & FUNCTION_COLD)
		return true;
	bool is_plain_tail_call = key->kind == EVENT_JUMP && !(key->flags & EDGE_CONDITIONAL) &&
				  key->to.link_address == to->start;

	return !to->has_symbol && to->unwind_id && to->unwind_id == from->next_unwind_id &&
	       to->start < from->start && !(to->flags & FUNCTION_STUB) && !is_plain_tail_call;
}

void edge_add_facts(const struct edge_key *key, struct edge *edge)
{
	if (!key->has_from || !key->from.function)
		return;
	if (key->kind == EVENT_CALL)
		add_call_facts(key, edge);
	else if (key->kind == EVENT_RETURN)
		edge->flags |= return_flags(&key->from);
	else if ((key->kind == EVENT_JUMP || key->kind == EVENT_TAKEN) && enters_cold_part(key))
		edge->flags |= EDGE_INTO_COLD;
}

static bool is_blank(struct span code)
{
	struct cursor bytes = cursor_over(code);

	return !cursor_u64(&bytes) && !bytes.overrun;
}

void edge_explain_gap(const struct edge_key *key, struct buffer *text)
{
	const struct code_image *image = key->from.image;

	if (!key->has_from || (key->detail != GAP_NO_CODE && key->detail != GAP_MISMATCH))
		return;
	if (!image)
		buffer_printf(
			text,
			"no code is known at 0x%" PRIx64
			"; JIT code needs a jitdump or a recording by pt-record, and raw trace needs --elf or --image",
			key->from.address);
	else if (image->problem)
		buffer_printf(text, "%s", image->problem);
	else if (is_blank(code_address_bytes(&key->from, 0)))
		buffer_printf(text,
			      "the copy of %s has no code at 0x%" PRIx64
			      "; if the recording is damaged, that part was lost",
			      image->path, key->from.link_address);
	else if (image->kind == IMAGE_JIT)
		buffer_printf(text,
			      "the JIT code at 0x%" PRIx64
			      " is not what ran; code that is rewritten in place needs a jitdump",
			      key->from.address);
	else if (image->elf)
		buffer_printf(text,
			      "the trace does not fit the code of %s (build id %s) at 0x%" PRIx64
			      "; if another build ran, name a folder that holds it with --symfs",
			      image->path,
			      image->elf->build_id.size
				      ? build_id_format(&image->elf->build_id).text
				      : "unknown",
			      key->from.link_address);
	else
		buffer_printf(text, "the trace does not fit the code of %s at 0x%" PRIx64,
			      image->path, key->from.address);
}
