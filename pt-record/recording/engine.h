/* The interface between an engine and the recording. An engine is a source of trace, samples,
 * sideband and trigger hits. It feeds them to the recorder, which decides what is kept. */
#pragma once

#include "pt-record/recording/snapshot.h"
#include "pt-record/spans/tracker.h"
#include "pt-record/system/child.h"
#include "pt-record/trigger/jit_sites.h"

struct recorder;

/* What an engine is created with. Everything but `files` outlives the engine. */
struct engine_context {
	const struct settings *settings;
	struct recorder *recorder;
	bool rings_overwrite; /* for snapshots; else the rings are emptied as they fill */
	struct capture_info *info; /* the recording's header, which the engine fills in */
	id_list *pids; /* the attached processes; the engine adds the command's once it is forked */
	const id_list *workers; /* those of `pids` whose exit does not end the recording */
	struct child *child;
	const struct target *target; /* NULL unless the trigger is in the code */
	struct tracker
		*tracker; /* NULL without a trigger. Any report to it may call `copy_rings`. */
	const struct program_files *files; /* empty without --trigger and --address-filter, unless
					      the instrument engine may be used */
};

/* Creating an engine makes every check that can refuse. The command, if there is one, is then
 * forked but not yet started. The caller destroys the engine even if creating it failed halfway. */
struct engine {
	const struct engine_operations *operations;
	int poll_fd; /* readable when `service` has work */
	size_t cpu_count; /* how many CPUs its context switches come from */
	/* A snapshot holds the samples of the call that it is about, and of this long before that
	 * call. */
	uint64_t sample_window;
	size_t sample_ring_size; /* 0 for as much as the window needs */
	/* The crash of an attached process that is not a worker, if one was seen. */
	struct capture_trigger crash;
	/* The engine cannot go on. What it has recorded so far is valid, and is written. */
	bool has_failed;
	struct error failure;
	bool needs_ticks; /* it needs frequent ticks even while it only waits for a snapshot */
	bool can_stall_target; /* the target waits while `service` is not called */
};

struct engine_operations {
	int (*start)(struct error *err, struct engine *engine);
	/* Takes in what has happened. Ten ticks come each second, or one if they are not needed. */
	int (*service)(struct error *err, struct engine *engine, bool tick);
	/* Fills in the time of the ending and, where known, its thread and address. */
	void (*describe_ending)(struct engine *engine, struct capture_trigger *ending);
	/* For rings that overwrite: adds each to the snapshot, and sets its time. */
	int (*copy_rings)(struct error *err, struct engine *engine, struct snapshot *snapshot);
	/* For rings that do not overwrite: hands over what they hold. It is called after each
	 * `service`, and after `stop`. */
	int (*drain)(struct error *err, struct engine *engine, bool tick, bool is_last);
	/* These three may be NULL. `save_code` is called after a change in what recorder_wants_code
	 * says. */
	int (*save_code)(struct error *err, struct engine *engine);
	int (*stop)(struct error *err, struct engine *engine);
	void (*report_losses)(struct engine *engine);
	/* Whether processes that descend from the command outlive it. */
	bool (*has_survivors)(struct engine *engine);
	/* The target keeps running. */
	void (*destroy)(struct engine *engine);
};

/* ---- Sideband and code */

/* What an engine needs to know of a new mapping. */
struct mapped_code {
	bool needs_copy; /* no file holds its code */
	offset_list trigger_addresses;
};

/* For any record but a mapping of code. */
int recorder_sideband(struct error *err, struct recorder *recorder,
		      const struct sideband_record *record);
/* The caller frees ret->trigger_addresses. */
int recorder_mapping(struct error *err, struct recorder *recorder,
		     const struct sideband_record *record, struct mapped_code *ret);
/* For a process other than the target's, in a recording of whole CPUs. The trigger is not looked
 * for in it. */
int recorder_others_mapping(struct error *err, struct recorder *recorder,
			    const struct sideband_record *record, struct mapped_code *ret);
/* False for such another process until it has run in what is recorded. */
bool recorder_wants_code(const struct recorder *recorder, uint32_t pid);
int recorder_memory(struct error *err, struct recorder *recorder, uint32_t pid, uint64_t time,
		    uint64_t address, struct span code);
/* The first stores all the symbols. The second stores only those that samples turn out to need. */
int recorder_kernel_symbols(struct error *err, struct recorder *recorder, struct span kallsyms);
int recorder_offer_kernel_symbols(struct error *err, struct recorder *recorder,
				  struct span kallsyms);
/* As of the sideband so far. */
const struct processes *recorder_processes(const struct recorder *recorder);
/* The process runs code that no file holds, so it may write a perf map. */
int recorder_expect_jit_names(struct error *err, struct recorder *recorder, uint32_t pid);
/* Stores what the perf maps and jitdump files have gained. */
int recorder_read_jit_names(struct error *err, struct recorder *recorder, uint64_t time);

/* ---- Samples and wake-ups. The recorder keeps them, so `copy_rings` and `drain` only have to
 * bring it up to date. The header must have a sample period. */

/* Drops the program's data from the sample. The recorder must have been told of the code that the
 * process had mapped then, and not yet of a later exit or exec. */
int recorder_sample(struct error *err, struct recorder *recorder, struct sample_kind kind,
		    const struct sample *sample);
/* Like recorder_sample, for the stack at a hit or a crash. It needs no sample period. */
int recorder_hit_stack(struct error *err, struct recorder *recorder, struct sample_kind kind,
		       const struct sample *sample);
int recorder_wakeup(struct error *err, struct recorder *recorder,
		    const struct capture_wakeup *wakeup);
int recorder_note(struct error *err, struct recorder *recorder, const struct capture_note *note);
/* From now on, samples are to name their goroutine. */
void recorder_expect_goroutines(struct recorder *recorder);
/* As of the sideband so far. */
const struct waits *recorder_waits(const struct recorder *recorder);

/* ---- From `drain`. Each first writes the sideband and samples so far. */

/* Takes ownership of `bytes`. */
int recorder_trace(struct error *err, struct recorder *recorder, const struct capture_trace *trace,
		   struct buffer *bytes);
/* Takes ownership of the items. */
int recorder_batch(struct error *err, struct recorder *recorder, struct write_batch *batch);
/* Everything from before `time` has been handed over. */
int recorder_round(struct error *err, struct recorder *recorder, uint64_t time);

/* ---- The program ran on unrecorded for a time */

int recorder_pause(struct error *err, struct recorder *recorder, struct capture_pause pause);

/* ---- A function's hooks are off. Its image is the one that the process has at `address`. */

int recorder_switch_off(struct error *err, struct recorder *recorder, uint32_t pid,
			uint64_t address, struct capture_switch_off function);

/* ---- Where the trigger is */

/* As target_search. */
int recorder_search_file(struct error *err, struct recorder *recorder, const struct elf_file *file,
			 uint64_t inode, site_list *ret);

/* For a trigger that names no code. */
enum span_subject recorder_subject(const struct recorder *recorder);
void recorder_set_subject(struct recorder *recorder, enum span_subject subject);

/* What the addresses from recorder_mapping stand for. */
const struct site_table *recorder_sites(const struct recorder *recorder);
/* Adds all the sites that the process has now. A JIT's newest code comes before its older code. */
int recorder_list_sites(struct error *err, const struct recorder *recorder, uint32_t pid,
			site_list *ret);
/* Takes the next site that the JIT names read so far have added or removed, in one process or in
 * any (UNKNOWN_ID). Returns 1, 0 if there is none, or -1. */
int recorder_next_jit_site(struct error *err, struct recorder *recorder, uint32_t pid,
			   struct jit_site *ret);
/* Sets the semaphores of USDT probes. False while one's memory is not mapped yet. */
bool recorder_enable_probes(struct recorder *recorder);

/* Whether a file that the process has mapped could make a copy of its code executable. */
bool recorder_may_copy_code(const struct recorder *recorder, uint32_t pid);

/* ---- Triggers. Any of these may call `copy_rings` before it returns. */

/* The hits up to `time` are in the snapshot that is being taken, and get no snapshots of their
 * own. */
void recorder_cover_hits(struct recorder *recorder, uint64_t time);
/* Takes a snapshot, for the first few crashes. */
int recorder_child_crashed(struct error *err, struct recorder *recorder,
			   struct capture_trigger crash);
/* A fault has gone to a handler. Takes a snapshot, and holds it until the next one is taken. */
int recorder_hold_fault(struct error *err, struct recorder *recorder, struct capture_trigger fault,
			uint32_t cpu);
/* The fault has proved fatal. Writes its snapshot, if that is still held. */
int recorder_keep_fault(struct error *err, struct recorder *recorder, struct capture_trigger fault);
/* The last snapshot has been taken. */
bool recorder_is_done(const struct recorder *recorder);
