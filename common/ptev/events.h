/* The event stream's records, as they are stored: docs/event-format.md.
 *
 * An event is a time and an edge. An edge says what happened and between which two locations.
 * Each table's ids count from 1, and 0 means none. */
#pragma once

#include "common/elf/elf_file.h"
#include "common/framing/causes.h"
#include "common/framing/chunk.h"
#include "common/framing/stages.h"
#include "common/framing/trigger.h"

enum {
	CHUNK_EVENTS = CHUNK_TYPE('E', 'V', 'T', 'S'),
	/* Stands where an earlier stage skipped damage: as many zeros as it skipped bytes. */
	CHUNK_LOST = CHUNK_TYPE('L', 'O', 'S', 'T'),
	/* An empty, required chunk, written before the first edge of a kind after EVENT_PAGING. The
	 * first release would mistake such an edge for damage. This chunk makes it refuse the
	 * stream instead. */
	CHUNK_LATER_KINDS = CHUNK_TYPE('K', 'I', 'N', 'D'),
	/* Likewise before the first EVENT_STAGE. A reader that skipped stages would misread
	 * spans. */
	CHUNK_HAS_STAGES = CHUNK_TYPE('S', 'T', 'G', 'S'),
	/* Likewise before the first edge of a source with SOURCE_HOOKS. */
	CHUNK_HAS_HOOKS = CHUNK_TYPE('H', 'O', 'O', 'K'),
	/* Likewise with SOURCE_EVENT_COUNTS, whose counts would be taken for nanoseconds. */
	CHUNK_HAS_EVENT_COUNTS = CHUNK_TYPE('C', 'N', 'T', 'S'),
	CHUNK_HISTOGRAM = CHUNK_TYPE('H', 'I', 'S', 'T'), /* optional */
	CHUNK_FACTS =
		CHUNK_TYPE('F', 'A', 'C', 'T'), /* optional: u32 entry size, then the entries */
};

/* An edge has both `from` and `to` unless its kind says otherwise. "values:" lists the 64-bit
 * values that each event of the kind has, in order. */
enum event_kind {
	EVENT_NONE, /* an edge whose definition was lost to damage */
	EVENT_CALL,
	EVENT_RETURN,
	EVENT_JUMP, /* by default only jumps that enter or leave a frame, conditional ones too */
	EVENT_TAKEN,
	EVENT_NOT_TAKEN,
	EVENT_INSN, /* no `to` */
	EVENT_SYSCALL, /* `to` only if the kernel is traced. detail: number + 1, or 0 */
	EVENT_INTERRUPT, /* before the instruction at `from`; `to` only if the kernel is traced */
	EVENT_RESUME, /* from the kernel or untraced code, or at the start; `from` if traced */
	/* Dated at its start; either location may be missing. detail: gap_cause. values: the
	 * length. */
	EVENT_GAP,
	/* `from` if known. detail: cause | signal << 8. values: two arguments, the entry time, the
	 * duration, and, if an argument could not be read, a mask of those that could not. */
	EVENT_TRIGGER,
	EVENT_UNTRACED, /* the previous branch left the traced addresses; no locations */
	EVENT_OFF_CPU, /* no locations */
	EVENT_ON_CPU, /* no locations */
	EVENT_EXEC, /* no locations */
	EVENT_EXIT, /* no locations */
	EVENT_PTWRITE, /* `from` if known. values: the value written */
	EVENT_FREQUENCY, /* no locations. detail: MHz */
	EVENT_TRANSACTION, /* detail: transaction_step. An abort goes from `from` to `to` */
	EVENT_POWER, /* no locations. detail: power_step. values: the packet's payload */
	/* No locations. detail: 0 CR3, 1 a guest's CR3, 2 a VMCS. values: its address. */
	EVENT_PAGING,
	/* `from` is where the thread was. detail: its innermost stack frame. values: the
	 * sample_cause, the nanoseconds for which a timer sample stands, and, with a trigger, two
	 * that identify the stack. SAMPLE_COUNT has its count in place of the nanoseconds, and as
	 * text the name of what it counts. */
	EVENT_SAMPLE,
	/* A call of the trigger function, `from`. It is dated at its entry, unless later events had
	 * been written by the time that it returned. detail: 1 for a goroutine. values: the
	 * duration, the entry time, the stack, the tid at the return, and the call's short waits if
	 * it had any. */
	EVENT_TIMED_CALL,
	/* This and EVENT_PREEMPTION are events of the thread that waited, and have no locations.
	 * detail: wait_cause. text: the other thread's name. values: its pid and its tid, or
	 * UNKNOWN_ID. */
	EVENT_WAKEUP,
	EVENT_PREEMPTION, /* the other thread began to run while this one was runnable */
	/* No locations. detail: stack_step. values: an address that stands for the stack, which is
	 * its goroutine's or else the stack pointer. With SOURCE_HOOKS it is a number instead. */
	EVENT_STACK,
	/* No locations. values: the time off the CPU in waits that have no switches in the stream,
	 * and the start and end of the interval in which they were summed. */
	EVENT_SHORT_WAITS,
	/* This thread made a parked goroutine runnable. No locations. detail: wait_cause, or 0.
	 * values: the address of that goroutine, and of the one that released it, or 0 if the
	 * runtime did. */
	EVENT_RELEASE,
	/* A stage of a span that began on this thread. No locations. detail: stage_kind. text: a
	 * network address. values: the span's start, the stage's start and end, and its thread's
	 * tid or UNKNOWN_ID. */
	EVENT_STAGE,
	/* No locations. text: the file or the peer that the thread's wait is for */
	EVENT_WAIT_OBJECT,
	EVENT_KIND_COUNT,
	EVENT_UNKNOWN = UINT8_MAX, /* what the reader makes of a later version's kind */
};

enum gap_cause {
	GAP_OVERFLOW = 1, /* the CPU dropped packets */
	GAP_LOST, /* the ring ran full, or another CPU's ring no longer holds this time */
	GAP_PAUSED, /* the recorder was copying the rings */
	GAP_NO_CODE,
	GAP_MISMATCH, /* the code that the decoder has is not the code that ran */
	GAP_BAD_PACKET,
	GAP_DAMAGE, /* in the file */
	GAP_CAUSE_COUNT
};

enum transaction_step {
	TRANSACTION_BEGIN,
	TRANSACTION_COMMIT,
	TRANSACTION_ABORT
};
enum stack_step {
	STACK_LEFT,
	STACK_ENTERED
};
enum power_step {
	POWER_MWAIT,
	POWER_ENTRY,
	POWER_EXIT,
	POWER_STOP
};

enum edge_flags {
	EDGE_INDIRECT = 1 << 0,
	EDGE_CONDITIONAL = 1 << 1,
	EDGE_FAR = 1 << 2,
	/* A call that only pushes an address and never returns to it: to the next instruction, or
	 * inside a retpoline. It opens no frame. */
	EDGE_PUSH_ONLY = 1 << 3,
	/* The return of a retpoline, which is an indirect jump, or a plain return if it has
	 * EDGE_RETURN_THUNK too. */
	EDGE_RETPOLINE = 1 << 4,
	EDGE_RETURN_THUNK = 1 << 5,
	EDGE_INTO_COLD = 1 << 6, /* a jump into a cold part of the same function */
	EDGE_START = 1 << 7, /* a resume that does not continue the thread's earlier events */
	EDGE_PREEMPTED = 1 << 8, /* off-cpu, though still runnable */
	/* Enters the kernel, which is traced but whose text is missing, so that nothing follows
	 * until the resume in user space. */
	EDGE_NO_KERNEL_TEXT = 1 << 9,
	/* A switch, exec or exit at a time for which the thread has only samples, and no trace. */
	EDGE_NO_TRACE = 1 << 10,
	/* A jump in generated code that has pushed a return address. The address is not known. */
	EDGE_ACTS_AS_CALL = 1 << 11,
	EDGE_ACTS_AS_RETURN = 1 << 12, /* a jump whose code has popped its frame's return address */
	/* These three occur only with SOURCE_HOOKS. This one is a jump with no locations. It ends
	 * the innermost call, which an exception or a longjmp has unwound. */
	EDGE_UNWINDS = 1 << 13,
	EDGE_SIGNAL = 1 << 14, /* the call of a signal handler */
	EDGE_SWITCHES = 1 << 15, /* a jump with no locations, between the stacks just named */
};

struct edge {
	uint8_t kind;
	uint8_t size; /* of the instruction at `from`: a call returns to from + size */
	uint16_t flags;
	uint32_t from, to; /* locations */
	uint32_t detail;
	uint32_t text; /* a string: disassembly, or what is missing in a gap */
	uint8_t value_count;
	uint8_t reserved[3];
	uint64_t landing_pad; /* where an exception that unwinds through this call lands, or 0 */
};
_Static_assert(sizeof(struct edge) == 32, "file layout changed");

struct location {
	uint64_t address; /* in the process */
	uint64_t link_address; /* in the ELF file; for other images, `address` again */
	uint32_t image, function; /* 0 where no code is known */
};
_Static_assert(sizeof(struct location) == 24, "file layout changed");

enum stack_frame_flags {
	/* The location is the last byte of a call, one before the address that it returns to. */
	STACK_FRAME_CALL = 1 << 0,
	STACK_FRAME_SIGNAL = 1 << 1, /* a signal handler, called from wherever its caller was */
	/* The outermost known frame of a stack that was cut short. */
	STACK_FRAME_TRUNCATED = 1 << 2,
};

/* One frame of the sampled stacks, which share their outer frames as a tree does. */
struct stack_frame {
	uint32_t caller; /* a lower id, or none */
	uint32_t location;
	uint32_t flags;
	uint32_t reserved;
};
_Static_assert(sizeof(struct stack_frame) == 16, "file layout changed");

enum function_flags {
	/* Code that no symbol and no unwind entry covers. It may hold many functions, so `start` is
	 * only where the stretch begins, and no jump within it is reported. */
	FUNCTION_UNBOUNDED = 1 << 0,
	FUNCTION_STUB = 1 << 1, /* a PLT entry or a retpoline thunk */
	FUNCTION_LAZY_STUB = 1 << 2, /* the PLT's header, which jumps to the dynamic linker */
	FUNCTION_COLD = 1 << 3, /* part of another function, by its symbol or its unwind entry */
	FUNCTION_SWITCHES_STACKS = 1 << 4, /* swapcontext, Go's gogo and the like, by its symbol */
	FUNCTION_PARKS_CALLERS = 1 << 5, /* where Go parks a preempted goroutine, by its symbol */
};

/* A function, as the decoder delimits it. Frames are compared by these ids, never by name. */
struct function {
	uint64_t start, size; /* link addresses; a location at `start` is the entry */
	uint32_t image;
	uint32_t flags;
	uint32_t symbol; /* a string, for JIT and kernel code, whose names are in no ELF file */
	uint32_t reserved;
};
_Static_assert(sizeof(struct function) == 32, "file layout changed");

enum image_kind {
	IMAGE_ELF = 1,
	IMAGE_JIT,
	IMAGE_KERNEL,
	IMAGE_RAW
};

/* An ELF image is followed by its NAMES and DEBUG parts, before any location in it. */
struct image {
	uint32_t kind;
	uint32_t path; /* a string: as the traced process saw it, or "[jit]", "[kernel]" */
	uint64_t size;
	struct build_id build_id;
};
_Static_assert(sizeof(struct image) == 48, "file layout changed");

/* The only definition that may be repeated, which happens when a name changes. */
struct thread {
	uint32_t pid, tid; /* or UNKNOWN_ID */
	uint32_t name, process_name; /* strings */
};

enum source_flags {
	SOURCE_MODELLED_TIME = 1 << 0,
	SOURCE_NO_TIME = 1 << 1, /* the trace has no timing; times count branches */
	SOURCE_TSC_TIME = 1 << 2, /* no conversion is known; times are TSC ticks */
	SOURCE_BRANCHES = 1 << 3,
	SOURCE_INSNS = 1 << 4,
	SOURCE_COUNTS = 1 << 5,
	SOURCE_WAKEUPS = 1 << 6, /* wake-ups were recorded, so none is to be inferred */
	SOURCE_CPU_WIDE = 1 << 7, /* has every thread that ran on its CPUs, with their switches */
	SOURCE_SPANS = 1 << 8, /* the timed spans are not calls, as with pt-record --until */
	/* The trace has only the functions that have hooks. The time between their events, waits
	 * included, is described as in a source that has only samples. */
	SOURCE_HOOKS = 1 << 9,
	SOURCE_EVENT_COUNTS = 1 << 10, /* has only SAMPLE_COUNT samples, and no durations */
};

/* The recording that the stream was decoded from. Each stream has one. */
struct source {
	uint32_t flags;
	uint32_t name, command, engine, trigger, host; /* strings */
	uint64_t anchor_time, anchor_realtime; /* one instant on both clocks, or 0 */
	uint64_t slower_than;
};
_Static_assert(sizeof(struct source) == 48, "file layout changed");

enum place_flags {
	PLACE_NAMELESS = 1 << 0, /* `name` is object+0xoffset */
	/* A cold part, by a symbol that the decoder did not see; `name` is the parent's. */
	PLACE_COLD = 1 << 1,
	/* In a piece of its function that has an entry of its own, such as f.part.0. */
	PLACE_OUTLINED = 1 << 2,
};

/* What pt-symbolize knows of the location with the same id. Its strings are in the names table. */
struct place {
	uint32_t flags;
	uint32_t name; /* of the real function, never of one inlined into it */
	uint32_t file, line; /* of this address, with --lines */
	uint32_t function_file, function_line; /* of the function's start, with --lines */
	uint32_t inlined; /* the innermost inlined call around this address, with --inline */
	/* "FILE@0xADDRESS": the source file, if known, and the link address of the function's
	 * symbol. It is the same in all parts of a function, and distinguishes functions that have
	 * the same name. */
	uint32_t definition;
};
_Static_assert(sizeof(struct place) == 32, "file layout changed");

/* One inlined copy of a function. */
struct inlined_call {
	uint32_t outer; /* a lower id, or 0 if the call is directly inside the real function */
	uint32_t name, call_file, call_line;
};

struct PACKED event {
	uint32_t time; /* nanoseconds after the batch's start */
	uint32_t edge;
};

/* Since the thread's previous event. */
struct PACKED event_counts {
	uint64_t instructions, cycles;
};

enum {
	BATCH_HAS_COUNTS = 1
};

/* Followed by the events, their values (u64) in order, and with BATCH_HAS_COUNTS their counts. */
struct batch_header {
	uint64_t start_time;
	uint32_t thread;
	uint32_t cpu; /* or UNKNOWN_ID */
	uint32_t snapshot; /* 0 for a full trace or the baseline */
	uint32_t flags;
	uint32_t event_count, value_count;
};
_Static_assert(sizeof(struct batch_header) == 32, "file layout changed");

enum {
	/* The stream has only a part of the recording, and so no count or duration is given. */
	HISTOGRAM_LEFT_OUT = 1
};

/* Followed by buckets. The fields are those of a recording's histogram. */
struct histogram_header {
	uint64_t time, shortest, longest, untimed, probe_cost;
	uint32_t flags, entry_size;
};
_Static_assert(sizeof(struct histogram_header) == 48, "file layout changed");

static inline bool is_wakeup_kind(unsigned kind)
{
	return kind == EVENT_WAKEUP || kind == EVENT_PREEMPTION;
}

const char *event_kind_name(unsigned kind);
const char *gap_cause_name(unsigned cause);
/* Of an x86-64 system call; NULL if unknown. */
const char *syscall_name(uint32_t number);
