/* What the user asked `run` or `attach` to do. */
#pragma once

#include "common/arch/registers.h"
#include "common/cli/options.h"
#include "pt-record/settings/embedding.h"
#include "pt-record/settings/id_list.h"

enum engine_choice {
	ENGINE_AUTO,
	ENGINE_PT,
	ENGINE_SOFTWARE,
	ENGINE_SAMPLE,
	ENGINE_INSTRUMENT
};

enum timer_resolution {
	RESOLUTION_LOW,
	RESOLUTION_NORMAL,
	RESOLUTION_HIGH
};

/* What is watched, and timed if a threshold is given. */
enum span_subject {
	SUBJECT_NONE,
	SUBJECT_CODE,
	SUBJECT_REQUESTS,
	SUBJECT_BUSY,
	SUBJECT_UNDECIDED, /* requests if the target serves a stream socket, and else busy spans */
};

#define PORT_LIMIT 8
#define DEFAULT_RING_SIZE (4 * MIB)
#define NO_FD UINT64_MAX

struct shown_argument {
	unsigned number; /* from 0 */
	enum {
		ARGUMENT_INTEGER,
		ARGUMENT_HEX,
		ARGUMENT_STRING
	} format;
};

struct settings {
	string_list command; /* followed by a NULL; empty for attach */
	id_list pids;
	bool picks_process; /* attach was given no target, so the user is to be asked for one */
	const char *output; /* NULL for standard output */
	enum engine_choice engine;
	enum embedding embed;
	const char *store; /* as given; see store_chosen */

	bool all_cpus;
	id_list cpus;
	const char *cgroup;

	bool full_execution;
	uint64_t ring_size; /* a power of two, or 0 to let the engine choose */
	bool per_thread, single_thread;
	bool traces_user, traces_kernel;
	enum timer_resolution resolution;
	const char *pt_terms;
	bool ptwrite, no_wakeups;
	string_list filters;
	uint64_t sample_rate, sample_stack_size; /* or 0 to let the engine choose */
	double overhead; /* the slowdown that hooks may cause, as a fraction; 0 for any */

	enum span_subject subject;
	const char *trigger, *until; /* NULL unless the subject is code */
	bool has_key;
	uint8_t key_arguments[2]; /* of the trigger, and of --until */
	id_list ports;
	ARRAY(struct shown_argument) shown_arguments;
	bool no_uprobes;
	uint64_t slower_than, stuck_after, duration;
	uint64_t max_snapshots, keep_slowest;
	bool stop_on_stdin_eof;
	uint64_t ready_fd;
};

static inline bool settings_time_calls(const struct settings *settings)
{
	return settings->slower_than || settings->stuck_after;
}

static inline bool settings_read_arguments(const struct settings *settings)
{
	return settings->shown_arguments.count || settings->has_key;
}

/* A bit for the argument that --key names at one end; 0 without that option. */
static inline unsigned settings_key_bit(const struct settings *settings, bool is_until)
{
	return settings->has_key ? 1U << settings->key_arguments[is_until] : 0;
}

/* A timed call is ordinary if it is shorter than this. */
static inline uint64_t settings_threshold(const struct settings *settings)
{
	return min_u64(settings->slower_than ?: UINT64_MAX, settings->stuck_after ?: UINT64_MAX);
}

/* Everything that runs on some CPUs is recorded, and not only the target. */
static inline bool settings_record_cpus(const struct settings *settings)
{
	return settings->all_cpus || settings->cpus.count || settings->cgroup;
}

/* Returns 1 to go on, 0 after --help or --version, or -1. */
int settings_parse(struct error *err, bool attach, int argc, char **argv, struct settings *ret);
void settings_free(struct settings *settings);
/* The first option given that only the hardware engine has, or NULL. */
const char *settings_hardware_option(const struct settings *settings);
/* Likewise, but for --trace-include-kernel, which sampling has too. */
const char *settings_trace_option(const struct settings *settings);
/* Of the sample engine, in samples for each second that a thread runs. */
uint64_t settings_sample_rate(const struct settings *settings);
