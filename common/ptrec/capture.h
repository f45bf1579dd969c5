/* What a capture holds, item by item. A recording is these items in order; a perf.data is turned
 * into them. Times are nanoseconds on the perf clock. docs/recording-format.md gives the bytes. */
#pragma once

#include "common/framing/causes.h"
#include "common/framing/image_parts.h"
#include "common/framing/stages.h"
#include "common/framing/trigger.h"
#include "common/perf/sample.h"
#include "common/perf/sideband.h"
#include "common/pt/config.h"

/* How perf recorded the stacks of a perf.data's samples. Recordings store these values. */
enum stack_source {
	STACKS_COPIED, /* a copy of the stack, as from all of pt-record's engines */
	STACKS_CALLCHAIN, /* the kernel followed frame pointers */
	STACKS_LBR,
	STACKS_OF_KERNEL, /* call chains with no user part */
	STACKS_NONE,
};

/* Numbers are 0 and strings NULL or "" where unknown. The reader gives "" and never NULL. */
struct capture_info {
	const char *engine; /* "pt", "instrument", "software", "sample" or "perf" */
	const char *architecture; /* as uname(2) names it; x86_64 unless one is given */
	uint64_t modelled_time;
	uint64_t cpu_family, cpu_model, cpu_stepping; /* of an Intel CPU, for its errata */
	uint64_t pt_config;
	uint64_t traces_user, traces_kernel;
	uint64_t per_cpu; /* if 0, there is a stream for each thread */
	uint64_t ring_size; /* of snapshot rings; 0 for a full trace, 1 if the size is unknown */
	struct tsc_conversion tsc;
	uint64_t tsc_ctc_numerator, tsc_ctc_denominator, nominal_ratio;
	uint64_t anchor_time, anchor_realtime, anchor_monotonic; /* one instant on three clocks */
	const char *command; /* quoted for a shell */
	const char *host, *kernel, *writer;
	const char *trigger; /* the function's symbol, or what else the user typed */
	uint64_t slower_than;
	/* The spans are not calls: `trigger` is FROM..UNTIL, or names no code. */
	uint64_t times_spans;
	uint64_t sample_period; /* of timer samples, in nanoseconds; their mean if they differ */
	/* The capture has every process that ran on its CPUs, or in a cgroup there. */
	uint64_t is_cpu_wide;
	/* wake-ups were recorded, so none is guessed for a wait that lacks one. */
	uint64_t has_wakeups;
	uint64_t has_hooks; /* the trace is CAPTURE_HOOKS, and the clock is CLOCK_MONOTONIC */
	const char *filter; /* address filters, as given to the kernel */

	/* These describe a perf.data's samples. */
	const char *sample_event; /* perf's name for the event that gives their weights */
	uint64_t counts_events; /* the samples are SAMPLE_COUNT, and `sample_period` is only 1 */
	uint64_t is_untimed; /* the samples' times only show their order */
	/* The rate at which periods of cycles were converted to nanoseconds. */
	uint64_t cycles_per_second;
	uint64_t stack_source; /* enum stack_source */
};

static inline bool capture_has_trace(const struct capture_info *info)
{
	return info->pt_config || info->has_hooks;
}

/* True for a capture of the sample engine, or a perf.data without PT. */
static inline bool capture_has_only_samples(const struct capture_info *info)
{
	return info->sample_period && !capture_has_trace(info);
}

/* Whether it has packets, whose times are TSC values that `tsc` converts. */
static inline bool capture_has_packets(const struct capture_info *info)
{
	return !capture_has_only_samples(info) && !info->has_hooks;
}

/* An ELF file that mappings refer to, by path and by device and inode or build id. If several
 * images match, a mapping takes the last one defined whose `time` is not after the mapping's. */
struct capture_image {
	uint32_t id; /* from 1; its parts carry it */
	uint64_t time, device, inode, size;
	struct build_id build_id;
	const char *path; /* as in the mapping's record */
};

struct content_hash {
	uint8_t bytes[16];
};

/* Stands in place of an image's parts, which are in a store. */
struct capture_reference {
	uint32_t image;
	struct content_hash hash;
	uint64_t store; /* the store's id, or 0 if that is not known */
};

/* Code that has no file. It holds from `time` until other code is put at its address. */
struct capture_memory {
	uint32_t pid; /* UNKNOWN_ID for the kernel */
	uint64_t time, address;
	struct blob code;
};

enum attachment_kind {
	ATTACHMENT_PERF_MAP = 1,
	ATTACHMENT_JITDUMP,
	ATTACHMENT_KALLSYMS,
	/* Not a file, but a u64: the monotonic clock at `time`. It dates the jitdump pieces after
	 * it. */
	ATTACHMENT_ANCHOR,
};

/* The next piece of a file that names or holds code. Pieces may be cut anywhere. */
struct capture_attachment {
	uint32_t kind, pid;
	uint64_t time; /* when the piece was read */
	struct blob data;
};

enum trace_flags {
	/* These bytes do not continue the stream's last ones: the first piece of a ring's snapshot.
	 * The decoder finds and removes any overlap with the previous snapshot. */
	TRACE_RESTARTS = 1,
	TRACE_AFTER_LOSS = 2, /* the ring ran full just before these bytes */
	HOOKS_ARE_COMPLETE = 4, /* the thread has no further record up to `last_time` */
};

#define TRACE_PIECE_SIZE (256 * KIB) /* what a writer aims at */

struct capture_trace {
	uint32_t stream; /* names the ring */
	uint32_t flags;
	uint32_t cpu; /* UNKNOWN_ID unless the ring is a CPU's */
	uint32_t pid, tid; /* UNKNOWN_ID unless the ring is a thread's */
	uint64_t offset; /* bytes of this stream that came before, in all earlier pieces */
	uint64_t reference_tsc; /* a full TSC value from about this time, or 0 */
	uint64_t first_time,
		last_time; /* bounds on the events within; 0 and UINT64_MAX if unknown */
	struct blob data;
};

/* A straight line from the TSC to the recording's clock. */
struct hook_clock {
	uint64_t tsc, time;
	uint64_t ns_per_tick; /* times 2^32 */
};

static inline uint64_t hook_clock_time(const struct hook_clock *clock, uint64_t tsc)
{
	return clock->time +
	       (uint64_t)((__int128)(int64_t)(tsc - clock->tsc) * clock->ns_per_tick >> 32);
}

/* A piece of one thread's ring, as struct hook_record. Its `offset` counts from the ring's first
 * record, so it shows where pieces join and where some are missing. */
struct capture_hooks {
	struct capture_trace trace; /* first, so that an item's `trace` is this too */
	struct hook_clock clock;
};

/* From about `time` on, the function's hooks are off in every process. */
struct capture_switch_off {
	uint32_t image;
	uint64_t address; /* in that file */
	uint64_t time;
	const char *symbol; /* or "" */
};

/* Only so much of a snapshot's trace, counted from its start, can be repeated by the next. */
#define REPEATABLE_SIZE (256 * MIB)

/* A piece of trace that begins with `size` bytes that the snapshot before had, at offset `from` of
 * the same stream. `rest` describes the whole piece, but its data is only what follows the repeated
 * bytes. */
struct capture_repeat {
	struct capture_trace rest;
	uint64_t from;
	uint32_t size;
};

/* Comes before the snapshot's trace. Snapshots count from 1; the baseline is number 0. */
struct capture_snapshot {
	uint32_t number;
	uint64_t time;
};

#define SHOWN_ARGUMENTS_SIZE 1280

/* What --show-arg asked for, as in: arg0=41 arg2="GET /". The strings are the program's own. */
struct shown_arguments {
	char text[SHOWN_ARGUMENTS_SIZE];
	bool left_out; /* some could not be read; this is not stored */
};

/* A trigger's hit. It comes before the trace that holds it. */
struct capture_trigger {
	uint32_t cause; /* enum trigger_cause */
	uint32_t pid, tid; /* for a cause that has no thread, the main one */
	uint32_t signal;
	uint64_t time, address;
	uint64_t arguments[2];
	uint64_t entry_time; /* of a slow call that returned at `time`, or a stuck one; else 0 */
	struct shown_arguments shown;
	uint32_t unread_arguments; /* bit N is set if `arguments[N]` could not be read */
};

/* The recorder stopped the rings to copy them, and the program ran on untraced. */
struct capture_pause {
	uint64_t from, to;
	/* The ring of `cpu`, or of `tid` if `cpu` is unknown; if 0, all rings. */
	uint32_t is_of_one_ring;
	uint32_t cpu, tid;
};

/* Samples of one cause and layout, of any threads, in order of time. */
struct capture_samples {
	uint32_t cause; /* enum sample_cause */
	uint64_t period; /* nanoseconds for which each timer or parked sample stands, or 0 */
	struct sample_layout layout;
	struct span records; /* for sample_next */
};

/* Whether a sample's weight is its own record's period, rather than the item's. */
static inline bool samples_have_own_periods(uint32_t cause, uint64_t period)
{
	return cause == SAMPLE_COUNT || (cause == SAMPLE_TIMER && !period);
}

static inline uint64_t capture_sample_period(const struct capture_samples *samples,
					     const struct sample *sample)
{
	return samples_have_own_periods(samples->cause, samples->period) ? sample->period
									 : samples->period;
}

/* A call of the trigger function, timed at its entry and at its return. */
struct capture_call {
	uint64_t entry_time, return_time;
	uint64_t address; /* of the function, or 0 for a trigger that names no code */
	uint32_t pid, tid;
	/* A fiber may return on another thread. UNKNOWN_ID for a call that was stuck, and still
	 * running at `return_time`. */
	uint32_t return_tid;
	uint32_t is_goroutine;
	uint64_t stack; /* the goroutine's address, or else that of the call's return address */
	/* Nanoseconds within the call that its thread was off the CPU, in waits that have no
	 * context switches in the recording. */
	uint64_t short_waits;
	uint64_t return_address; /* or 0 */
};
_Static_assert(sizeof(struct capture_call) == 64, "file layout changed");

/* At `time` a blocked thread became runnable. For WAIT_PREEMPTED and WAIT_THROTTLED it left the CPU
 * or stayed off it, and `by` is what began to run there.
 *
 * WAIT_STOPPED says only that the thread was stopped by a signal at `time`.
 *
 * WAIT_SUMMED is not a wake-up. Between `summed_since` and `time` the thread spent `summed_time`
 * off the CPU, in waits that have no context switches in the recording. That includes those inside
 * calls, and exact waits may lie in the same interval. A thread's intervals do not overlap.
 *
 * With WAIT_OF_GOROUTINE, the thread made the parked goroutine `released` runnable. `releaser` is
 * the goroutine that it ran then, or 0 if the runtime did so by itself. */
struct capture_wakeup {
	uint64_t time;
	uint32_t pid, tid; /* of the thread that waited; the pid may be UNKNOWN_ID */
	uint32_t cause; /* enum wait_cause */
	uint32_t by_pid,
		by_tid; /* UNKNOWN_ID unless a thread was the cause; it need not be traced */
	/* With WAIT_PREEMPTED: `by` ran, but other tasks may have run too. */
	uint32_t is_approximate;
	char by_name[16]; /* not terminated when it is full */
	union {
		uint64_t summed_since, released;
	};
	union {
		uint64_t summed_time, releaser;
	};
};
_Static_assert(sizeof(struct capture_wakeup) == 64, "file layout changed");

enum {
	NOTE_WAIT_OBJECT = 0x80
};

/* One stage of the span that began on the thread at `span_start`, and ended or was stuck at `time`.
 * `text` is the address of another server, or where the request came in.
 *
 * NOTE_WAIT_OBJECT has only a time and a text: the file or the peer of the wait that began then. */
struct capture_note {
	uint64_t time;
	uint32_t pid, tid;
	uint32_t kind; /* enum stage_kind, or NOTE_WAIT_OBJECT */
	uint32_t stage_tid; /* or UNKNOWN_ID */
	uint64_t span_start, from, to;
	char text[208]; /* not terminated when it is full */
};
_Static_assert(sizeof(struct capture_note) == 256, "file layout changed");

/* Calls, wake-ups or notes in order of time, or buckets. A later version may add to an entry's end.
 */
struct capture_list {
	uint32_t entry_size;
	struct span entries;
};

#define CAPTURE_LIST_OF(array)           \
	((struct capture_list){          \
		sizeof(*(array)->items), \
		{ (const uint8_t *)(array)->items, (array)->count * sizeof(*(array)->items) } })

/* Takes the first entry off the list. Fields that it lacks are 0. False at the list's end. */
static inline bool capture_list_next(struct capture_list *list, void *entry, size_t size)
{
	struct cursor rest = cursor_over(list->entries);
	struct cursor first = cursor_over(cursor_span(&rest, list->entry_size));

	list->entries = cursor_rest(&rest);
	memset(entry, 0, size);
	return cursor_left(&first) && cursor_read(&first, entry, min_u64(size, list->entry_size));
}

/* How many spans took from `shortest` to `longest` nanoseconds, both included. */
struct capture_bucket {
	uint64_t shortest, longest, count;
};

/* The durations of all spans since the recording began. A later one replaces an earlier one. */
struct capture_histogram {
	uint64_t time;
	uint64_t shortest, longest; /* exact */
	uint64_t untimed; /* spans that began, and whose end was not seen */
	/* How much of each duration is the probes' cost; 0 if none or unknown. */
	uint64_t probe_cost;
	struct capture_list buckets; /* those that are not empty, in order */
};

enum capture_item_type {
	CAPTURE_INFO = 1, /* first, and again where another recording is joined on */
	CAPTURE_SIDEBAND,
	CAPTURE_IMAGE,
	CAPTURE_IMAGE_PART,
	CAPTURE_REFERENCE,
	CAPTURE_MEMORY,
	CAPTURE_ATTACHMENT,
	CAPTURE_TRACE,
	CAPTURE_REPEAT, /* for a writer only: a reader gives it as CAPTURE_TRACE */
	CAPTURE_HOOKS,
	CAPTURE_SWITCH_OFF,
	CAPTURE_SNAPSHOT,
	CAPTURE_TRIGGER,
	/* Laid out as a trigger: a slow span that lies in the snapshot, but belongs to another
	 * incident. */
	CAPTURE_BYSTANDER,
	CAPTURE_PAUSE,
	/* Like a trigger, these four come before the trace of the same time. */
	CAPTURE_SAMPLES,
	CAPTURE_CALLS,
	CAPTURE_WAKEUPS,
	CAPTURE_NOTES,
	CAPTURE_HISTOGRAM, /* may also follow the last round */
	CAPTURE_FACTS, /* may stand anywhere; see facts.h */
	/* All trace and sideband from before this time has been given, so the decoder may emit it.
	 * UINT64_MAX closes a snapshot. Per-CPU trace waits in memory until the next round. */
	CAPTURE_ROUND,
	CAPTURE_DAMAGE, /* from a reader only: items are missing here */
};

struct capture_item {
	enum capture_item_type type;
	union {
		struct capture_info info;
		struct {
			uint64_t sample_type;
			struct span records; /* whole ones, in order of time where they have one */
		} sideband;
		struct capture_image image;
		struct image_part image_part;
		struct capture_reference reference;
		struct capture_memory memory;
		struct capture_attachment attachment;
		struct capture_trace trace;
		struct capture_repeat repeat;
		struct capture_hooks hooks;
		struct capture_switch_off switch_off;
		struct capture_snapshot snapshot;
		struct capture_trigger trigger;
		struct capture_pause pause;
		struct capture_samples samples;
		struct capture_list calls, wakeups, notes, facts;
		struct capture_histogram histogram;
		uint64_t round_time;
	};
};
