/* What the addresses in sampled stacks are, and how to unwind from them. Each address is worked out
 * once for as long as the code there stays the same. */
#pragma once

#include "pt-decode/code/processes.h"
#include "pt-decode/samples/rules.h"

/* What the instruction before a return address is. */
enum call_evidence {
	CALL_CANNOT_TELL, /* the code is not available */
	CALL_ABSENT,
	CALL_PRESENT,
	CALL_INTO_TABLE, /* a direct call, of a function that has an unwind entry */
};

struct frame_site {
	struct code_address site; /* no image where the process had no code */
	bool is_call; /* the site is the byte before a return address */
	bool has_rule;
	enum call_evidence evidence;
	uint64_t callee; /* the address that a direct call goes to, or 0 */
	struct unwind_rule rule;
};

enum {
	RECENT_SITES = 4096
};

struct recent_site {
	uint64_t address, version; /* as in frame_sites_find and code_scope */
	uint32_t id;
	bool is_return_address;
};

/* Set `processes` and `images`, and zero the rest. */
struct frame_sites {
	struct processes *processes;
	struct image_store *images;

	struct intern keys;
	ARRAY(struct frame_site) by_id;
	struct recent_site recent[RECENT_SITES]; /* saves most searches of the mappings */
	struct rule_store rules;
	/* A sample needs the name of JIT or kernel code, but not its bytes. */
	struct code_image *bare_images[IMAGE_RAW + 1];
	struct intern bare_functions;
	struct map reported_images;
};

/* A process, or the kernel, at the time of a sample. */
struct code_scope {
	struct process *process;
	struct space *space;
	uint64_t time;
	uint64_t version; /* differs wherever an address could mean other code */
};

void frame_sites_deinit(struct frame_sites *sites);

/* The scope is valid until the next call for that process. */
int frame_sites_scope(struct error *err, struct frame_sites *sites, uint32_t pid, uint64_t time,
		      struct code_scope *ret);

/* The slow paths of frame_sites_find and frame_sites_rule. */
int frame_sites_search(struct error *err, struct frame_sites *sites, const struct code_scope *scope,
		       uint64_t address, bool is_return_address, uint32_t *ret);
int frame_sites_find_rule(struct error *err, struct frame_sites *sites, struct frame_site *site);

/* Gives an index of `by_id`. */
static inline int frame_sites_find(struct error *err, struct frame_sites *sites,
				   const struct code_scope *scope, uint64_t address,
				   bool is_return_address, uint32_t *ret)
{
	struct recent_site *recent = &sites->recent[hash_u64(address) % RECENT_SITES];

	if (recent->address != address || recent->version != scope->version ||
	    recent->is_return_address != is_return_address) {
		if (frame_sites_search(err, sites, scope, address, is_return_address, ret) < 0)
			return -1;
		*recent = (struct recent_site){ address, scope->version, *ret, is_return_address };
	}
	*ret = recent->id;
	return 0;
}

static inline int frame_sites_rule(struct error *err, struct frame_sites *sites, uint32_t id,
				   struct unwind_rule *ret)
{
	struct frame_site *site = &sites->by_id.items[id];

	if (!site->has_rule && frame_sites_find_rule(err, sites, site) < 0)
		return -1;
	*ret = site->rule;
	return 0;
}
