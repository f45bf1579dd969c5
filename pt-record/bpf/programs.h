/* Loads the BPF programs of kernel/, and gives the recorder its side of their maps. The kernel
 * removes all of it when our descriptors close, even if we are killed. */
#pragma once

#include "pt-record/bpf/kernel/protocol.h"
#include "pt-record/perf/scope.h"

/* Converts between the BPF programs' clock and that of the perf events. The two drift apart under
 * NTP. */
struct clock_bridge {
	struct clock_pair {
		uint64_t monotonic, perf;
	} older, newer, newest;
};

struct programs {
	struct bpf_object *object;
	ARRAY(struct bpf_link *) links;
	struct kernel_settings settings;
	const struct event_scope *scope;
	struct clock_bridge clocks;
	bool has_uprobe_multi; /* many uprobes on one descriptor (Linux 6.10) */

	/* Descriptors, which the object owns. */
	int on_uprobe, on_release, on_breakpoint, on_timer;
	int processes, threads, probes, returns, span_ring, thread_ring;
	int is_socket_open;
	int flush; /* a link */

	/* Mappings. */
	struct kernel_state *state;
	struct cpu_state *cpus;
	struct span_table *table;
	struct argument_string *strings;
	struct connection *connections;
	struct exchange *exchanges;
	ARRAY(struct span) mappings;
};

/* Fails, with the reason and the remedy, if this user cannot load the programs here. */
int programs_check(struct error *err);
/* Fills in the counts in `settings`. `thread_count` is the target's current number of threads. */
int programs_load(struct error *err, struct kernel_settings settings, size_t thread_count,
		  const struct event_scope *scope, struct programs **ret);
void programs_destroy(struct programs *programs);
DEFINE_CLEANUP(struct programs *, programs_destroy)

/* From now on the programs see the process, and its offspring if the settings say so. */
int programs_follow(struct error *err, const struct programs *programs, uint32_t pid,
		    bool awaits_exec);
/* Only needed where new threads are not followed. */
int programs_follow_thread(struct error *err, const struct programs *programs,
			   struct thread_id thread);
/* False for a process that is not followed. `layout` may be NULL. */
bool programs_have_process(const struct programs *programs, uint32_t pid, uint64_t *layout);
/* Attaches the programs that watch the scheduler, signals and sockets. */
int programs_start(struct error *err, struct programs *programs);
/* Makes the kernel report the waits that began before `told_before`, and the sums so far. */
int programs_flush(struct error *err, const struct programs *programs, uint64_t told_before);

bool programs_has_socket(const struct programs *programs, uint64_t socket, uint64_t inode);

/* From the kernel's clock to that of the recording, and back. */
uint64_t programs_recording_time(const struct programs *programs, uint64_t time);
uint64_t programs_kernel_time(const struct programs *programs, uint64_t time);
/* Call this before converting a batch of times. */
void programs_compare_clocks(struct programs *programs);
