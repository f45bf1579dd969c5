/* The recorder as the session and this folder see it. Engines see only engine.h. */
#pragma once

#include "pt-record/recording/engine.h"
#include "pt-record/recording/held_snapshots.h"
#include "pt-record/recording/jit_files.h"
#include "pt-record/recording/kernel_functions.h"
#include "pt-record/recording/trigger_state.h"
#include "pt-record/system/ledger.h"

/* What differs between keeping snapshots and keeping everything. */
struct recording_mode {
	bool rings_overwrite;
	const char *instead_of_hit; /* ends the notice that the trigger never fired */
	int (*sideband)(struct error *err, struct recorder *recorder,
			const struct sideband_record *record);
	int (*hit)(struct error *err, struct recorder *recorder, struct hit hit);
	/* Follows the hits that were reported together. May be NULL. */
	int (*settle)(struct error *err, struct recorder *recorder);
	/* A timed call that was not slow. May be NULL. */
	int (*ordinary_call)(struct error *err, struct recorder *recorder, uint32_t tid,
			     uint32_t cpu);
	int (*request)(struct error *err, struct recorder *recorder,
		       struct capture_trigger request);
	/* Follows the engine's `service`. */
	int (*service)(struct error *err, struct recorder *recorder, bool tick);
	int (*finish)(struct error *err, struct recorder *recorder, struct capture_trigger ending);
};

/* A worker that crashes in a loop must not fill the disk. */
#define CHILD_CRASH_LIMIT 10

extern const struct recording_mode snapshot_mode, full_mode;

struct recorder {
	const struct settings *settings;
	const struct recording_mode *mode;
	id_list pids; /* the command's, or those of the attached processes */
	struct capture_info info;
	struct engine *engine;
	struct writer *writer;
	struct target *target; /* NULL unless the trigger is in the code */
	bool done; /* the last snapshot is taken */

	struct processes processes; /* as they are now */
	struct images images;
	uint64_t next_release; /* of images, on the monotonic clock */
	struct deferred_code deferred;
	struct jit_files jit_files;
	struct kernel_functions kernel_functions;

	uint64_t latest_time; /* of any record or sample */
	uint64_t sequence,
		written_sequence; /* of sideband records: the latest, the latest written */
	uint64_t lost_records;
	struct sample_ring samples;
	struct buffer newest_sample; /* packed */
	struct buffer
		hit_stack; /* packed; for the next snapshot, where no other samples are taken */

	struct trigger_state trigger;
	uint64_t hits_heard; /* all that the tracker reported */
	uint64_t hits; /* those that count towards --max-snapshots */
	uint64_t hits_written, unrecorded_hits, child_crashes;

	/* Of the full mode. */
	struct record_list unwritten;

	/* Of the snapshot mode. */
	struct history history;
	uint32_t snapshots_written;
	struct sample_position written_samples;
	uint64_t ordinary_calls, next_baseline;
	struct snapshot baseline;
	struct snapshot fault; /* written only if the program does not survive it */
	uint64_t fatal_faults;
	struct incidents incidents;
	/* The hit of the last snapshot, while that waits for the rest of its incident. */
	struct hit last_hit;
	uint64_t last_hit_due; /* on the monotonic clock; 0 if none waits */
	struct held_snapshots held; /* for --keep-slowest */
	uint64_t forgot_at; /* `latest_time` when the past was last forgotten */
	struct partial_baseline partial_baseline; /* once it is sure to be written */
	pause_list pauses;
	uint64_t pauses_written_until;
};

/* For messages: as the user typed it, where the recording has the mangled symbol. */
static inline const char *recorder_trigger_name(const struct recorder *recorder)
{
	if (recorder->trigger.subject > SUBJECT_CODE)
		return recorder->trigger.subject == SUBJECT_REQUESTS ? REQUEST_SPAN : BUSY_SPAN;
	return recorder->target ? recorder->target->name : recorder->info.trigger;
}

/* ---- recorder.c */

struct recorder recorder_make(const struct settings *settings);
/* Opens the output. The engine must have been created, and the header filled in. */
int recorder_open(struct error *err, struct recorder *recorder, struct patience patience);
/* Lets the engine work. */
int recorder_service(struct error *err, struct recorder *recorder, bool tick);
bool recorder_needs_ticks(const struct recorder *recorder);
/* The output is behind, and the engine can make the target wait for it. */
bool recorder_is_stalled(const struct recorder *recorder);
int recorder_stop_engine(struct error *err, struct recorder *recorder);
/* Writes the sideband and samples so far of a full recording, and then the item. */
int recorder_item(struct error *err, struct recorder *recorder, struct capture_item item);
int recorder_write_sideband(struct error *err, struct recorder *recorder);
/* Adds the records that the recording does not have yet. */
int recorder_pack_sideband(struct error *err, struct recorder *recorder,
			   struct record_list *records, struct write_batch *batch);
/* Moves the samples and wake-ups of the copy to the batch, and stores the code that they need. */
int recorder_pack_samples(struct error *err, struct recorder *recorder, struct sample_copy *copy,
			  struct write_batch *batch);
void recorder_free(struct recorder *recorder);

/* ---- needed_code.c */

/* For each sideband record. */
int recorder_follow_code(struct error *err, struct recorder *recorder,
			 const struct sideband_record *record);
/* For the only sample in the buffer, which gets the ids of its images. */
int recorder_note_sampled_code(struct error *err, struct recorder *recorder, struct buffer *sample);
/* Stores the images and kernel symbols that the samples need. */
int recorder_store_sampled_code(struct error *err, struct recorder *recorder,
				const struct buffer *samples);
/* Stores the image that is mapped at the address, if there is one. */
int recorder_store_image_at(struct error *err, struct recorder *recorder, uint32_t pid,
			    uint64_t address);
/* Now and then, lets go of the images that nothing can come to need. */
int recorder_release_images(struct error *err, struct recorder *recorder);

/* ---- trigger_sites.c */

/* Adds the trigger's addresses in the mapping. `image` is NULL if no file holds its code. */
int recorder_find_sites(struct error *err, struct recorder *recorder,
			const struct sideband_record *mapping, const struct embedded_image *image,
			offset_list *addresses);
/* Follows forks, execs and exits. */
int recorder_note_task(struct error *err, struct recorder *recorder,
		       const struct sideband_record *record);
/* Each exec puts the trigger at a new address. Now and then, this drops those of processes that are
 * gone. */
int recorder_forget_sites(struct error *err, struct recorder *recorder);
/* Lowers the semaphores that were raised. */
void recorder_disable_probes(struct recorder *recorder);
void recorder_free_trigger(struct recorder *recorder);

/* ---- hits.c */

/* Once the target is known, and before the engine is created. */
int recorder_prepare_trigger(struct error *err, struct recorder *recorder);
/* Adds the histogram of the spans so far, if calls are timed. */
int recorder_pack_histogram(struct error *err, const struct recorder *recorder,
			    struct write_batch *batch);
void recorder_report_crash(const struct capture_trigger *crash);

/* ---- outcome.c */

/* Brings the ledger up to date with how often the trigger has fired. */
void recorder_note_outcome(const struct recorder *recorder);
/* Now and then, tells a user who may be waiting in vain what is not being timed. */
void recorder_advise(struct recorder *recorder);
/* Takes the final snapshot if one is due, and writes all that was held back. */
int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending);
