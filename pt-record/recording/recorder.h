/* What both engines feed: sideband, code, trace and hits. It decides what reaches the recording. */
#pragma once

#include "pt-record/recording/images.h"
#include "pt-record/recording/jit_files.h"
#include "pt-record/recording/snapshot.h"
#include "pt-record/trigger/call_timer.h"

struct engine;

struct recorder {
	const struct settings *settings;
	id_list pids; /* the command's, or those of the attached processes */
	struct capture_info info;
	struct engine *engine;
	struct writer *writer;
	struct target *target; /* NULL without --trigger */
	bool done; /* the last snapshot is taken */

	struct images images;
	struct jit_files jit_files;
	uint64_t sequence, written_sequence;
	struct history history; /* for snapshots */
	struct record_list unwritten; /* for a full trace */
	uint64_t lost_records;

	struct call_timer timer;
	uint64_t hits, unrecorded_hits, child_crashes;
	uint32_t snapshots_written;
	uint64_t ordinary_calls, next_baseline;
	struct snapshot baseline;
	ARRAY(struct snapshot) held; /* for --keep-slowest, in order of time */
	ARRAY(struct capture_pause) pauses; /* not yet written */
};

/* What an engine needs to know of a new mapping. */
struct mapped_code {
	bool needs_copy; /* no file holds its code */
	offset_list trigger_addresses;
};

/* For messages: as the user typed it, where the recording has the mangled symbol. */
static inline const char *recorder_trigger_name(const struct recorder *recorder)
{
	return recorder->target ? recorder->target->name : recorder->info.trigger;
}

void recorder_free(struct recorder *recorder);

/* ---- recorder.c */

/* For any record but a mapping of code. */
int recorder_sideband(struct error *err, struct recorder *recorder,
		      const struct sideband_record *record);
/* The caller frees ret->trigger_addresses. */
int recorder_mapping(struct error *err, struct recorder *recorder,
		     const struct sideband_record *record, struct mapped_code *ret);
int recorder_memory(struct error *err, struct recorder *recorder, uint32_t pid, uint64_t time,
		    uint64_t address, struct span code);
/* For a full trace. Each first writes the sideband so far. `bytes` is taken over. */
int recorder_trace(struct error *err, struct recorder *recorder, const struct capture_trace *trace,
		   struct buffer *bytes);
int recorder_item(struct error *err, struct recorder *recorder, struct capture_item item);
/* Adds the records that the recording does not have yet. */
int recorder_pack_sideband(struct error *err, const struct recorder *recorder,
			   struct record_list *records, struct write_batch *batch);

/* ---- hits.c */

int recorder_trigger_reached(struct error *err, struct recorder *recorder,
			     const struct call_event *event);
int recorder_trigger_returned(struct error *err, struct recorder *recorder,
			      const struct call_event *event);
int recorder_pause(struct error *err, struct recorder *recorder, struct capture_pause pause);
/* A snapshot on demand, after which the recording goes on. */
int recorder_request(struct error *err, struct recorder *recorder, struct capture_trigger request);
/* As a request, but only so often. */
int recorder_child_crashed(struct error *err, struct recorder *recorder,
			   struct capture_trigger crash);
void recorder_report_crash(const struct capture_trigger *crash);
/* Takes the final snapshot if one is due, and writes all that was held back. */
int recorder_finish(struct error *err, struct recorder *recorder, struct capture_trigger ending);
