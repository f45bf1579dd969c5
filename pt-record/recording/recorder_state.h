/* The state that the recorder's files share. recorder.h has its functions. */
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
	/* Called after a group of hits that were reported together. May be NULL. */
	int (*settle)(struct error *err, struct recorder *recorder);
	/* Called for a timed call that was not slow. May be NULL. */
	int (*ordinary_call)(struct error *err, struct recorder *recorder, uint32_t tid,
			     uint32_t cpu);
	int (*request)(struct error *err, struct recorder *recorder,
		       struct capture_trigger request);
	/* Called after the engine's `service`. */
	int (*service)(struct error *err, struct recorder *recorder, bool tick);
	int (*finish)(struct error *err, struct recorder *recorder, struct capture_trigger ending);
};

/* A worker that crashes in a loop must not fill the disk. */
#define CHILD_CRASH_LIMIT 10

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
	uint64_t next_release; /* when images are next released, on the monotonic clock */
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
	uint64_t hits_heard; /* all the hits that the tracker reported */
	uint64_t hits; /* the hits that count towards --max-snapshots */
	uint64_t hits_written, unrecorded_hits, child_crashes;

	/* Used by the full mode. */
	struct record_list unwritten;

	/* Used by the snapshot mode. */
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
	struct partial_baseline partial_baseline; /* set once that baseline is sure to be written */
	pause_list pauses;
	uint64_t pauses_written_until;
};

/* The trigger's name for messages: as the user typed it, whereas the recording has the mangled
 * symbol. */
static inline const char *recorder_trigger_name(const struct recorder *recorder)
{
	if (recorder->trigger.subject > SUBJECT_CODE)
		return recorder->trigger.subject == SUBJECT_REQUESTS ? REQUEST_SPAN : BUSY_SPAN;
	return recorder->target ? recorder->target->name : recorder->info.trigger;
}
