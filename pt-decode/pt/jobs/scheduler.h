/* Takes trace as it comes, has it decoded, and passes the jobs on in order. */
#pragma once

#include "pt-decode/code/code_history.h"
#include "pt-decode/pt/jobs/aux_stream.h"
#include "pt-decode/pt/jobs/job_queue.h"
#include "pt-decode/pt/jobs/merge.h"

/* One step of the output: the sideband that was read before it, and then a job or the end of a
 * round. */
struct turn {
	struct pending_sideband sideband;
	bool is_job; /* the job is the oldest in the queue */
	struct round_end round_end;
};

/* Set the fields from `settings` to `idle`, and `merge.writer`. Zero the rest. */
struct scheduler {
	const struct settings *settings;
	struct threads *threads;
	struct processes *processes;
	struct pending_sideband *pending;
	idle_workers *idle; /* or NULL */

	struct merge merge;
	ARRAY(struct turn) turns; /* oldest first */
	struct job_queue *queue;
	struct packed_piece held[32]; /* pieces of trace, gathered to be decompressed in parallel */
	size_t held_count;
	ARRAY(struct aux_stream *) streams;
	struct map stream_by_id;
	ARRAY(struct job *) waiting; /* CPUs' jobs, until the round ends and they can be sorted */
	size_t job_count;
	uint32_t snapshot;
	uint64_t snapshot_time;
	uint32_t epoch_count, cpu_epoch;
	bool cpu_restarted;
};

void scheduler_deinit(struct scheduler *scheduler);

int scheduler_add(struct error *err, struct scheduler *scheduler,
		  const struct capture_trace *piece);
/* Decodes the held pieces. Call this before any other item is handled, so that the events do not
 * depend on how many pieces were held. */
int scheduler_add_held(struct error *err, struct scheduler *scheduler);
void scheduler_note_damage(struct scheduler *scheduler);
/* Call this for each CAPTURE_ROUND, with its time. */
int scheduler_end_round(struct error *err, struct scheduler *scheduler, uint64_t time);
/* Waits for the jobs that are under way. */
int scheduler_drain(struct error *err, struct scheduler *scheduler);
