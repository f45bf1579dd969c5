/* What the addresses in sampled stacks are, and how to unwind from them. Each is worked out once
 * for as long as the code there stays the same. */
#pragma once

#include "pt-decode/code/processes.h"
#include "pt-decode/samples/rules.h"

/* What the instruction before a return address is. */
enum call_evidence {
	CALL_CANNOT_TELL, /* the code is not at hand */
	CALL_ABSENT,
	CALL_PRESENT,
	CALL_INTO_TABLE, /* a direct one, of a function that has an unwind entry */
};

struct frame_site {
	struct code_address site; /* no image where the process had no code */
	bool is_call; /* the site is the byte before a return address */
	bool has_rule;
	enum call_evidence evidence;
	struct unwind_rule rule;
};

/* Set `processes` and `images`, and zero the rest. */
struct frame_sites {
	struct processes *processes;
	struct image_store *images;

	struct intern keys;
	ARRAY(struct frame_site) by_id;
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
};

void frame_sites_deinit(struct frame_sites *sites);

/* It holds until the next call for that process. */
int frame_sites_scope(struct error *err, struct frame_sites *sites, uint32_t pid, uint64_t time,
		      struct code_scope *ret);
/* Gives an index of `by_id`. */
int frame_sites_find(struct error *err, struct frame_sites *sites, const struct code_scope *scope,
		     uint64_t address, bool is_return_address, uint32_t *ret);
/* The pointer holds until the next site is added. */
int frame_sites_rule(struct error *err, struct frame_sites *sites, uint32_t id,
		     const struct unwind_rule **ret);
