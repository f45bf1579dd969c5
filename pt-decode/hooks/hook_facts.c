#include "pt-decode/hooks/hook_facts.h"

#include "common/arch/calls.h"
#include "common/arch/hook_sites.h"

struct off_key {
	const struct code_image *image;
	uint64_t address;
};

struct facts_key {
	uint64_t mapping, place, return_address;
	uint64_t switched_off; /* how many functions had been switched off by then */
};

void hook_code_free(struct hook_code *code)
{
	ARRAY_EACH(facts, &code->facts)
		free(*facts);
	array_free(&code->facts);
	intern_free(&code->switched_off);
	intern_free(&code->keys);
	rule_store_deinit(&code->rules);
}

int hook_code_switch_off(struct error *err, struct hook_code *code, const struct code_image *image,
			 uint64_t address)
{
	struct off_key key = { image, address };

	return intern_add(err, &code->switched_off, &key, sizeof(key), &(uint32_t){ 0 }) < 0 ? -1
											     : 0;
}

static int locate(struct error *err, const struct space *space, uint64_t address,
		  struct code_address *ret)
{
	const struct mapping *mapping = space_find(space, address);

	if (mapping && image_load(err, mapping->image) < 0)
		return -1;
	*ret = mapping_locate(mapping, address);
	return 0;
}

static struct code_address start_of(struct code_address at)
{
	uint64_t offset = at.link_address - at.function->start;

	return (struct code_address){ at.address - offset, at.function->start, at.image,
				      at.function };
}

static bool has_hooks(const struct code_address *at)
{
	if (!at->function || at->function->flags & FUNCTION_UNBOUNDED)
		return false;

	struct code_address start = start_of(*at);

	return starts_with_hook_site(code_address_bytes(&start, 0), &(size_t){ 0 });
}

static bool is_off(const struct hook_code *code, const struct code_address *at)
{
	struct off_key key = { at->image, at->function ? at->function->start : 0 };

	return intern_find(&code->switched_off, &key, sizeof(key));
}

static void describe_site(const struct hook_code *code, struct hook_facts *facts, uint64_t address)
{
	int64_t distance;

	if (!has_hooks(&facts->at))
		return;
	facts->function = start_of(facts->at).address;
	facts->is_off = is_off(code, &facts->at);
	if (facts->kind == HOOKED_ENTRY)
		facts->at = start_of(facts->at);
	else if (starts_with_jump(code_address_bytes(&facts->at, 0), &distance) && distance)
		facts->tail_callee = address + (uint64_t)distance;
}

static int describe_caller(struct error *err, struct hook_code *code, const struct space *space,
			   struct hook_facts *facts, uint64_t return_address)
{
	struct code_address last_byte;
	struct unwind_rule rule;

	facts->caller_kind = CALLER_HIDDEN;
	if (locate(err, space, return_address, &facts->after_call) < 0 ||
	    locate(err, space, return_address - 1, &last_byte) < 0)
		return -1;
	if (!last_byte.function || !facts->after_call.function) {
		facts->caller_kind = return_address ? CALLER_HIDDEN : CALLER_NONE;
		return 0;
	}

	struct span after = code_address_bytes(&facts->after_call, 0);
	struct span before = code_address_bytes(&last_byte, LONGEST_CALL - 1);
	size_t size = call_size_before(before);

	facts->is_direct_call = ends_in_direct_call(before, &(int32_t){ 0 });
	if (starts_with_sigreturn(after))
		facts->caller_kind = CALLER_SIGNAL;
	else if (!size && before.size)
		facts->caller_kind = CALLER_NONE;
	/* A caller whose callee starts at the return address stays hidden: that call would be
	 * mistaken for one that only fetches its own address. */
	if (!size || !has_hooks(&last_byte) || is_off(code, &last_byte) ||
	    return_address == facts->function || facts->caller_kind != CALLER_HIDDEN)
		return 0;
	facts->caller_kind = CALLER_SHOWN;
	facts->caller = start_of(last_byte).address;
	if (locate(err, space, return_address - size, &facts->call) < 0 ||
	    rule_find(err, &code->rules, &last_byte, true, &rule) < 0)
		return -1;
	if (rule.kind == RULE_TABLE && rule.cfa.base == REGISTER_SP)
		facts->caller_frame = rule.cfa.offset;
	return 0;
}

int hook_code_look_up(struct error *err, struct hook_code *code, const struct space *space,
		      const struct hook_record *record, struct hook_facts **ret)
{
	uint64_t address = hook_record_address(record), kind = hook_record_kind(record);
	const struct mapping *mapping = space_find(space, address);
	struct facts_key key = { mapping ? mapping->id : 0, address | kind << HOOKED_KIND_SHIFT,
				 record->return_address, code->switched_off.keys.count };
	uint32_t number;
	int is_new = intern_add(err, &code->keys, &key, sizeof(key), &number);

	if (is_new < 0 || ARRAY_EXTEND(err, &code->facts, (size_t)number + 1) < 0)
		return -1;
	*ret = code->facts.items[number];
	if (*ret)
		return 0;
	*ret = code->facts.items[number] = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_memory(err);
	(*ret)->kind = (uint8_t)kind;
	/* An entry's address is the one after its site. That may lie outside a function that never
	 * returns, so look one byte earlier. */
	if (locate(err, space, address - (kind == HOOKED_ENTRY), &(*ret)->at) < 0)
		return -1;
	describe_site(code, *ret, address);
	return describe_caller(err, code, space, *ret, record->return_address);
}

int hook_code_edge(struct error *err, struct hook_code *code, struct hook_facts *facts,
		   bool names_caller, uint32_t *ret)
{
	if (!facts->edges[names_caller]) {
		struct edge_key key = { .mode = MODE_64_BIT };

		if (facts->kind == HOOKED_ENTRY) {
			key.kind = EVENT_CALL;
			key.to = facts->at;
			key.has_to = true;
			key.flags = facts->caller_kind == CALLER_SIGNAL ? EDGE_SIGNAL : 0;
		} else {
			key.kind = EVENT_RETURN;
			key.from = facts->at;
			key.has_from = true;
		}
		if (names_caller && key.kind == EVENT_CALL) {
			key.from = facts->call;
			key.has_from = true;
			key.size = (uint8_t)(facts->after_call.address - facts->call.address);
			key.flags = facts->is_direct_call ? 0 : EDGE_INDIRECT;
		} else if (names_caller) {
			key.to = facts->after_call;
			key.has_to = true;
		}
		if (definitions_add(err, code->definitions, &key, &facts->edges[names_caller]) < 0)
			return -1;
	}
	*ret = facts->edges[names_caller];
	return 0;
}
