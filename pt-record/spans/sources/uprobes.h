/* Keeps uprobes in the code of the target's processes.
 *
 * A uprobe belongs to a file. One that is open for all processes covers a new worker from its first
 * instruction, but would also slow any STRANGER: a process outside the target that runs the same
 * file. So a file that strangers map is probed in each of the target's processes separately, a
 * moment after the process has begun. */
#pragma once

#include "pt-record/bpf/programs.h"
#include "pt-record/bpf/uprobe_links.h"
#include "pt-record/sideband/processes.h"
#include "pt-record/system/pace.h"

/* In the order in which they are put into a process, so that no span starts before it can end. */
enum uprobe_purpose {
	UPROBES_RELEASES, /* of goroutines; no span depends on these */
	UPROBES_JUMPS, /* longjmp and unwinding, in system libraries: linked late, per process */
	UPROBES_RETURN_ADDRESS,
	UPROBES_ENDS,
	UPROBES_COLD, /* as enum probe_phase */
	UPROBES_HOT,
	UPROBES_STARTS,
	UPROBES_PURPOSE_COUNT
};

/* Probes that come and go together. */
struct uprobe_group {
	struct probed_file *file;
	enum uprobe_purpose purpose;
	struct uprobe_places places;
	struct map links; /* descriptor lists, by pid or ALL_PROCESSES */
	uint64_t since; /* when it was put in place, on the monotonic clock; 0 until then */
	bool is_withdrawn, has_failed;
};

struct probed_file {
	uint64_t device, inode;
	int fd;
	struct map users; /* by pid: since when the process is known to map it */
	enum {
		STRANGERS_UNKNOWN,
		STRANGERS_NONE,
		STRANGERS_SOME
	} strangers;
};

/* Zero it, then set `programs`. */
struct uprobes {
	const struct programs *programs;
	ARRAY(struct probed_file *) files;
	ARRAY(struct uprobe_group *) groups;
	bool is_wanted[UPROBES_PURPOSE_COUNT];
	struct closer closer;
	uint64_t cookies;
	struct pace jumps_links;
	bool has_changed; /* since the last uprobes_apply */

	int refusal; /* the errno of a probe that spans cannot do without; or 0 */
	id_list came_late; /* processes that ran without some return probes; the owner empties it */
	bool has_missed_starts;
};

/* Finds or adds the file of a process's mapping. Leaves `ret` NULL if it cannot be opened. */
int uprobes_file(struct error *err, struct uprobes *uprobes, uint32_t pid,
		 const struct process_mapping *mapping, struct probed_file **ret);
/* Notes which of the files the process has mapped. `process` is NULL if it needs no probes. */
int uprobes_note_process(struct error *err, struct uprobes *uprobes, uint32_t pid,
			 struct process *process);
void uprobes_note_stranger(struct uprobes *uprobes, uint64_t inode);
/* The group that has a probe for that purpose at the offset, or NULL. */
struct uprobe_group *uprobes_find(const struct uprobes *uprobes, const struct probed_file *file,
				  enum uprobe_purpose purpose, uint64_t offset);
/* The probe joins a group that is not in place yet, or gets its own if it is at a return address.
 * `ret` may be NULL. */
int uprobes_add(struct error *err, struct uprobes *uprobes, struct probed_file *file,
		enum uprobe_purpose purpose, uint64_t offset, const struct probe *probe,
		struct uprobe_group **ret);
void uprobes_want(struct uprobes *uprobes, enum uprobe_purpose purpose, bool is_wanted);
/* Opens and closes links until they are as wanted. Those of UPROBES_JUMPS may need another call. */
int uprobes_apply(struct error *err, struct uprobes *uprobes);
/* Removes the probes, and waits until the target's code is restored. */
void uprobes_free(struct uprobes *uprobes);
