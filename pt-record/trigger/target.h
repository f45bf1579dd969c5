/* The places in the code that --trigger and --until name. */
#pragma once

#include "common/framing/trigger.h"
#include "pt-record/system/program_files.h"
#include "pt-record/trigger/caveats.h"
#include "pt-record/trigger/site.h"

/* How much of a file's DWARF is read. Once the program runs, reading delays the arming of its
 * sites. */
#define DWARF_BUDGET_AT_START (16 * MIB)
#define DWARF_BUDGET_LATER MIB

typedef ARRAY(uint64_t) offset_list;

struct target {
	enum {
		TARGET_SYMBOL, /* a function, compiled ahead or by a JIT, or a USDT probe */
		TARGET_ADDRESS,
		TARGET_LINE
	} kind;
	char *name; /* as typed, without a prefix */
	char *symbol; /* if just one matched at the start; else NULL */
	char *version; /* of the symbol, that the program asks for; or NULL */
	char *file; /* the source of a line, or the object of an address; else NULL */
	uint64_t number; /* the line, or the address */
	uint64_t object_inode; /* for an address that is a link-time one; 0 until it is known */
	uint64_t run_time_address; /* for an address that is not a link-time one; else 0 */
	enum site_role role;
	bool is_timed, is_jit;
	bool has_started; /* the files that the program starts with have been searched */
	bool found_at_start, was_mapped, is_indirect;
	unsigned shown_arguments; /* a bit for each */
	enum jit_runtime jit_runtime;
	bool awaits_jvm_map;
	struct caveats told;
	struct map examined; /* the inodes of the files that were searched for caveats */
	struct target *until; /* or NULL */
};

bool target_is_probe(const struct target *target);
/* True if a JIT compiler may yet name the place, or that of `until`. `target` may be NULL. */
bool target_may_be_jit(const struct target *target);
/* For a name that no code has: "; " and how to make the runtime name its code, or "". */
const char *target_remedy(const struct target *target);
/* The site of an address or a line. */
struct site target_site_at(const struct target *target, uint64_t address);
void target_destroy(struct target *target);
