#include "pt-decode/samples/frame_sites.h"

#include "common/arch/calls.h"
#include "common/util/notice.h"

#define ANCESTOR_LIMIT 16

/* Equal keys mean equal code. */
struct site_key {
	uint64_t address;
	uint64_t mapping; /* its id; if there is none, the process's count of names and changes */
	uint64_t renamings; /* how many have happened; only where there is no mapping */
	uint32_t pid; /* only where there is no mapping */
	uint16_t is_mapped, is_return_address;
};

void frame_sites_deinit(struct frame_sites *sites)
{
	intern_free(&sites->keys);
	array_free(&sites->by_id);
	rule_store_deinit(&sites->rules);
	intern_free(&sites->bare_functions);
	map_free(&sites->reported_images);
}

int frame_sites_scope(struct error *err, struct frame_sites *sites, uint32_t pid, uint64_t time,
		      struct code_scope *ret)
{
	uint64_t until;

	if (processes_get(err, sites->processes, pid, &ret->process) < 0 ||
	    process_space_at(err, sites->processes, ret->process, time, &ret->space, &until) < 0)
		return -1;
	ret->time = time;
	/* New names make a new space, but new anonymous code need not. */
	ret->version = (uint64_t)ret->space->id << 32 | ret->process->changes.count;
	return 0;
}

/* Whether the process, or one that it was forked from, made anonymous memory there executable. */
static bool is_in_anonymous_code(const struct process *process, uint64_t address)
{
	for (unsigned depth = 0; process && depth < ANCESTOR_LIMIT; depth++) {
		const struct process *parent = NULL;

		ARRAY_EACH(change, &process->changes) {
			if (change->kind == CHANGE_FORK)
				parent = change->parent;
			if (change->kind == CHANGE_UNMAP_FILES &&
			    address >= change->mapping.start && address < change->mapping.end)
				return true;
		}
		process = parent;
	}
	return false;
}

static int find_bare_site(struct error *err, struct frame_sites *sites,
			  const struct code_scope *scope, struct code_address *site)
{
	struct process *process = scope->process;
	bool is_kernel = process->pid == UNKNOWN_ID;
	enum image_kind kind = is_kernel ? IMAGE_KERNEL : IMAGE_JIT;
	const struct code_name *name =
		code_names_around(&process->names, site->address, scope->time);
	struct code_function function = { .size = UINT64_MAX, .flags = FUNCTION_UNBOUNDED };
	uint32_t id;

	if (!name && !is_kernel && !is_in_anonymous_code(process, site->address))
		return 0;
	if (name)
		function = code_name_function(name);
	if ((!sites->bare_images[kind] &&
	     image_store_add_code(err, sites->images, kind, is_kernel ? "[kernel]" : "[jit]",
				  blob_plain(NO_BYTES), &sites->bare_images[kind]) < 0) ||
	    intern_add(err, &sites->bare_functions, &function, sizeof(function), &id) < 0)
		return -1;
	site->image = sites->bare_images[kind];
	site->function = intern_key(&sites->bare_functions, id);
	return 0;
}

static int load_image(struct error *err, struct frame_sites *sites, struct code_image *image)
{
	if (image_load(err, image) < 0)
		return -1;
	if (!image->problem || map_get(&sites->reported_images, (uintptr_t)image))
		return 0;
	notice("%s", image->problem);
	return map_put(err, &sites->reported_images, (uintptr_t)image, 1);
}

static enum call_evidence examine_call(const struct code_address *last_byte,
				       uint64_t *callee_address)
{
	struct span code =
		last_byte->function ? code_address_bytes(last_byte, LONGEST_CALL - 1) : NO_BYTES;
	int32_t distance;

	if (code.size < LONGEST_CALL)
		return CALL_CANNOT_TELL;
	if (ends_in_direct_call(code, &distance)) {
		uint64_t target = last_byte->link_address + 1 + distance;
		const struct code_function *callee =
			last_byte->image->elf
				? function_finder_find(last_byte->image->functions, target)
				: NULL;

		*callee_address = last_byte->address + (target - last_byte->link_address);
		return callee && callee->unwind_id && !(callee->flags & FUNCTION_STUB)
			       ? CALL_INTO_TABLE
			       : CALL_PRESENT;
	}
	return ends_in_indirect_call(code) ? CALL_PRESENT : CALL_ABSENT;
}

static int describe(struct error *err, struct frame_sites *sites, const struct code_scope *scope,
		    const struct mapping *mapping, uint64_t address, struct frame_site *ret)
{
	if (mapping && load_image(err, sites, mapping->image) < 0)
		return -1;
	ret->site = mapping_locate(mapping, address);
	if (!mapping)
		return find_bare_site(err, sites, scope, &ret->site);
	if (ret->is_call)
		ret->evidence = examine_call(&ret->site, &ret->callee);
	return 0;
}

int frame_sites_search(struct error *err, struct frame_sites *sites, const struct code_scope *scope,
		       uint64_t address, bool is_return_address, uint32_t *ret)
{
	/* A call may be the last instruction of its function. */
	address -= is_return_address;
	const struct mapping *mapping = space_find(scope->space, address);
	struct process *process = scope->process;
	struct site_key key = {
		.address = address,
		.mapping = mapping ? mapping->id
				   : process->names.entries.count + process->changes.count,
		.renamings = mapping ? 0 : process->renamings_in_space,
		.pid = mapping ? 0 : process->pid,
		.is_mapped = mapping != NULL,
		.is_return_address = is_return_address,
	};
	int is_new = intern_add(err, &sites->keys, &key, sizeof(key), ret);

	if (is_new <= 0)
		return is_new;
	if (ARRAY_EXTEND(err, &sites->by_id, (size_t)*ret + 1) < 0)
		return -1;
	sites->by_id.items[*ret].is_call = is_return_address;
	return describe(err, sites, scope, mapping, address, &sites->by_id.items[*ret]);
}

int frame_sites_find_rule(struct error *err, struct frame_sites *sites, struct frame_site *site)
{
	site->has_rule = true;
	return site->site.image
		       ? rule_find(err, &sites->rules, &site->site, site->is_call, &site->rule)
		       : 0;
}
