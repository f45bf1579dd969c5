/* The functions and the sites of an ELF file that was built with hooks. Addresses are link-time
 * ones. No table lists the sites, so that they cost the program nothing: they are found in its
 * code. */
#pragma once

#include "common/elf/elf_file.h"
#include "pt-record/engines/instrument/runtime/protocol.h"
#include "pt-record/trigger/site.h"

enum site_form {
	FORM_PLAIN, /* five bytes that do nothing */
	FORM_RETURN_SLED, /* XRay's: a return, and padding that can hold the rest of a call */
	FORM_JUMP_SLED, /* XRay's: the last five of the nine bytes that a short jump skips */
};

struct hook_site {
	uint64_t address;
	uint64_t tail_callee; /* of a direct tail call; else 0 */
	uint8_t bytes[SITE_SIZE]; /* as they are in the file */
	uint8_t form; /* enum site_form */
	uint8_t hook; /* enum hook */
};

struct hooked_function {
	uint64_t start, end;
	char *symbol; /* or NULL */
	size_t first_site, site_count; /* the first site is its entry */
	bool is_pinned; /* it must stay on for the trigger to be timed */
	bool is_off;

	/* For the budget. */
	uint64_t records, ticks; /* in the current sample */
	uint64_t excess, excess_at; /* nanoseconds over the budget, as of second `excess_at` */
};

struct hooked_file {
	uint64_t module, stubs; /* see struct hook_module */
	uint64_t text, text_end, text_offset;
	uint64_t lookalikes[MOST_LOOKALIKES];
	ARRAY(struct hooked_function) functions; /* by address, as the sites are */
	ARRAY(struct hook_site) sites;
	ARRAY(struct hooked_function *) switched_off; /* in the order of switching off */
	bool trigger_jumps_back;
};

bool file_has_hooks(const struct elf_file *file);
/* Sets `ret` to NULL if the file has no hooks. */
int hooked_file_read(struct error *err, const struct elf_file *file, struct hooked_file **ret);
void hooked_file_destroy(struct hooked_file *hooked);
DEFINE_CLEANUP(struct hooked_file *, hooked_file_destroy)

/* NULL if no function with hooks holds the address. */
struct hooked_function *hooked_function_at(const struct hooked_file *hooked, uint64_t address);

enum trigger_fit {
	TRIGGER_FITS,
	TRIGGER_LEAVES_HOOKS, /* by a tail call, so that some of its ends would not be seen */
	TRIGGER_HAS_NO_HOOK,
};

/* Gives the trigger's hooks to the sites of a place that target_search has found. `hooked` may be
 * NULL. Returns an enum trigger_fit, or -1. */
int hooked_file_set_trigger(struct error *err, struct hooked_file *hooked, const struct site *place,
			    bool times_calls);
