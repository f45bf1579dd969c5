#include "pt-record/session/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io/files.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/engines/instrument/instrument_engine.h"
#include "pt-record/engines/pt/device.h"
#include "pt-record/engines/pt/pt_engine.h"
#include "pt-record/engines/sample/sample_engine.h"
#include "pt-record/engines/valgrind/software.h"
#include "pt-record/recording/hits.h"
#include "pt-record/recording/outcome.h"
#include "pt-record/recording/trigger_sites.h"
#include "pt-record/session/describe.h"
#include "pt-record/session/signals.h"
#include "pt-record/session/workers.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/exit_watch.h"
#include "pt-record/system/privileges.h"
#include "pt-record/system/proc.h"
#include "pt-record/system/throttling.h"
#include "pt-record/trigger/target_search.h"

#define TICK (100 * NS_PER_MS)
#define QUIET_TICK NS_PER_SECOND
#define STALL_WAIT (2 * NS_PER_MS)

struct session {
	const struct settings *settings;
	struct recorder recorder;
	struct description description;
	struct child child;
	struct signals signals;
	id_list named; /* the processes of --pid, whose end is that of the recording */
	struct exit_watch attached;
	struct workers workers;
	struct capture_trigger ending; /* its cause is 0 while the recording goes on */
};

enum {
	WAIT_SIGNALS,
	WAIT_ENGINE,
	WAIT_INPUT,
	WAIT_ATTACHED,
	WAIT_COUNT
};

static void destroy_engine(struct session *session)
{
	struct engine *engine = TAKE(session->recorder.engine);

	if (engine)
		engine->operations->destroy(engine);
}

static void session_free(struct session *session)
{
	destroy_engine(session);
	recorder_free(&session->recorder);
	description_free(&session->description);
	child_deinit(&session->child);
	close_fd(&session->signals.fd);
	array_free(&session->named);
	exit_watch_free(&session->attached);
	workers_free(&session->workers);
}

/* ---- Setting up */

/* --pid may name several threads of one process. */
static int watch_attached(struct error *err, struct session *session)
{
	id_list *pids = &session->named;

	if (exit_watch_init(err, &session->attached, true) < 0)
		return -1;
	ARRAY_EACH(id, &session->settings->pids) {
		uint32_t pid = proc_process_of_thread(*id);

		if (pid == UNKNOWN_ID)
			return error_set(err, "there is no process %u; find its id with pgrep",
					 *id);
		if (!id_list_has(pids, pid) && (ARRAY_PUSH(err, pids, pid) < 0 ||
						exit_watch_add(err, &session->attached, pid) < 0))
			return -1;
	}
	return 0;
}

static int find_workers(struct error *err, struct session *session)
{
	if (!session->named.count || session->settings->single_thread)
		return 0;
	return workers_find(err, &session->named, &session->workers);
}

/* A worker may have loaded a library that its master has not. */
static int load_files(struct error *err, struct session *session, struct program_files *files)
{
	if (program_files_load(err, session->settings, files) < 0 || find_workers(err, session) < 0)
		return -1;
	ARRAY_EACH(pid, &session->workers.traced) {
		if (program_files_add_process(err, files, *pid) < 0)
			return -1;
	}
	return 0;
}

/* Done as late as possible, since a worker that is forked between now and the opening of the perf
 * events is missed. */
static int list_processes(struct error *err, struct session *session)
{
	id_list *pids = &session->recorder.pids;

	if (find_workers(err, session) < 0)
		return -1;
	ARRAY_EACH(pid, &session->named) {
		if (ARRAY_PUSH(err, pids, *pid) < 0)
			return -1;
	}
	ARRAY_EACH(pid, &session->workers.traced) {
		if (ARRAY_PUSH(err, pids, *pid) < 0)
			return -1;
	}
	return 0;
}

/* Opening a FIFO waits for its reader, so that is done while a signal can still end the wait. */
static int await_reader(const char *path)
{
	struct stat status;

	return path && stat(path, &status) == 0 && S_ISFIFO(status.st_mode)
		       ? open(path, O_WRONLY | O_CLOEXEC)
		       : -1;
}

static bool may_use_software(const struct settings *settings)
{
	return settings->command.count && !settings_record_cpus(settings) &&
	       settings->subject <= SUBJECT_CODE;
}

static bool may_use_hooks(const struct settings *settings)
{
	return settings->engine == ENGINE_INSTRUMENT ||
	       (settings->engine == ENGINE_AUTO && !settings_record_cpus(settings) &&
		!settings_trace_option(settings) && !pt_device_exists());
}

/* For a machine without PT. */
static int create_stand_in(struct error *err, const struct engine_context *context,
			   struct engine **ret)
{
	bool runs_command = may_use_software(context->settings);

	if ((runs_command ? software_engine_create : sample_engine_create)(err, context, ret) < 0)
		return error_prepend(err, "this machine has no Intel PT, and ");
	if (runs_command)
		notice("no Intel PT here, so the software engine is used: about 20 times slower, with modelled time (--engine sample runs at full speed, with real time)");
	else
		notice("no Intel PT here, so the sample engine is used: real time, with a stack every %s",
		       format_duration(context->info->sample_period).text);
	return 0;
}

static int create_engine(struct error *err, struct session *session,
			 const struct program_files *files)
{
	const struct settings *settings = session->settings;
	struct recorder *recorder = &session->recorder;
	const struct engine_context context = { .settings = settings,
						.recorder = recorder,
						.rings_overwrite = recorder->mode->rings_overwrite,
						.info = &recorder->info,
						.pids = &recorder->pids,
						.workers = &session->workers.traced,
						.child = &session->child,
						.target = recorder->target,
						.tracker = recorder->trigger.tracker,
						.files = files };

	switch (settings->engine) {
	case ENGINE_SAMPLE:
		return sample_engine_create(err, &context, &recorder->engine);
	case ENGINE_SOFTWARE:
		return software_engine_create(err, &context, &recorder->engine);
	case ENGINE_INSTRUMENT:
		return instrument_engine_create(err, &context, &recorder->engine);
	case ENGINE_AUTO:
		if (may_use_hooks(settings) && instrument_engine_fits(&context)) {
			notice("no Intel PT here, so the instrument engine is used: the program's own hooks give its calls, in real time");
			return instrument_engine_create(err, &context, &recorder->engine);
		}
		if (!pt_device_exists() &&
		    !(may_use_software(settings) ? settings_hardware_option(settings)
						 : settings_trace_option(settings)))
			return create_stand_in(err, &context, &recorder->engine);
		break;
	case ENGINE_PT:
		break;
	}
	return pt_engine_create(err, &context, &recorder->engine);
}

static int check_command(struct error *err, const char *command)
{
	AUTO(free_memory) char *path = NULL;

	if (program_find(err, command, &path) < 0) {
		err->status = err->errno_value == ENOENT ? (enum exit_status)EXIT_NOT_FOUND
							 : (enum exit_status)EXIT_CANNOT_RUN;
		return -1;
	}
	if (program_check_traceable(err, path) == 0)
		return 0;
	err->status = (enum exit_status)EXIT_CANNOT_RUN;
	return -1;
}

/* Whatever can be refused is, before the output is touched or the command is started. */
static int set_up(struct error *err, struct session *session)
{
	const struct settings *settings = session->settings;
	struct recorder *recorder = &session->recorder;
	AUTO(program_files_free) struct program_files files = { 0 };

	if ((settings->command.count && check_command(err, settings->command.items[0]) < 0) ||
	    watch_attached(err, session) < 0)
		return -1;
	/* Where only the choice of an engine needs the files, it can do without them. */
	bool needs_files = settings->trigger || settings->filters.count ||
			   (settings->engine == ENGINE_INSTRUMENT && !settings->command.count);

	if ((needs_files || may_use_hooks(settings)) && load_files(err, session, &files) < 0 &&
	    needs_files)
		return -1;
	if ((settings->trigger && target_create(err, settings, &files, &recorder->target) < 0) ||
	    (settings->subject && recorder_prepare_trigger(err, recorder) < 0))
		return -1;

	AUTO(close_fd) int fifo = await_reader(settings->output);

	if (signals_catch(err, &session->signals, &session->child) < 0 ||
	    list_processes(err, session) < 0 || create_engine(err, session, &files) < 0 ||
	    describe_recording(err, recorder, &session->named, &session->description) < 0)
		return -1;
	workers_announce(&session->workers, &session->named);
	session->ending.pid = recorder->pids.count ? recorder->pids.items[0] : UNKNOWN_ID;
	session->ending.tid = settings->pids.count ? settings->pids.items[0] : session->ending.pid;
	if (recorder_open(err, recorder, (struct patience){ signals_give_up, &session->signals }) <
	    0)
		return -1;
	session->signals.output_can_stall = writer_can_stall(recorder->writer);
	return 0;
}

static void announce_readiness(const struct settings *settings)
{
	if (!settings->command.count && isatty(STDERR_FILENO))
		notice("tracing; press Ctrl-C to end");
	if (settings->ready_fd == NO_FD)
		return;
	file_write_all((int)settings->ready_fd, "ready\n", strlen("ready\n"));
	if (settings->ready_fd > STDERR_FILENO)
		close((int)settings->ready_fd);
}

/* ---- Waiting */

static void end_for(struct session *session, enum trigger_cause cause)
{
	if (!session->ending.cause)
		session->ending.cause = cause;
}

static void note_signal(struct session *session, uint32_t pid, uint32_t signal)
{
	if (session->ending.cause || !signal)
		return;
	session->ending = (struct capture_trigger){ TRIGGER_CRASH, pid, pid, .signal = signal };
}

static void check_exits(struct session *session)
{
	const struct child *child = &session->child;

	if (child->ended && WIFSIGNALED(child->wait_status))
		note_signal(session, (uint32_t)child->pid, (uint32_t)WTERMSIG(child->wait_status));
	for (uint32_t pid, signal; exit_watch_next(&session->attached, &pid, &signal);) {
		note_signal(session, pid, signal);
		/* The ending is recorded against a process that is still running. */
		if (!session->ending.cause && pid == session->ending.pid &&
		    session->attached.running.count)
			session->ending.pid = session->ending.tid =
				session->attached.running.items[0].pid;
	}
	if (child->pid ? child->ended : session->named.count && !session->attached.running.count)
		end_for(session, TRIGGER_EXIT);
}

static void wait_for_events(struct session *session, bool stalled, uint64_t timeout)
{
	struct pollfd waits[WAIT_COUNT] = {
		[WAIT_SIGNALS] = { session->signals.fd, POLLIN, 0 },
		[WAIT_ENGINE] = { stalled ? -1 : session->recorder.engine->poll_fd, POLLIN, 0 },
		[WAIT_INPUT] = { session->settings->stop_on_stdin_eof ? STDIN_FILENO : -1, POLLIN,
				 0 },
		[WAIT_ATTACHED] = { session->attached.poll_fd, POLLIN, 0 },
	};
	struct timespec limit = { (time_t)(timeout / NS_PER_SECOND),
				  (long)(timeout % NS_PER_SECOND) };
	char ignored[256];

	ppoll(waits, WAIT_COUNT, &limit, NULL);
	if (waits[WAIT_SIGNALS].revents)
		signals_read(&session->signals);
	if (session->signals.first_time)
		end_for(session, TRIGGER_REQUEST);
	if (waits[WAIT_INPUT].revents && read(STDIN_FILENO, ignored, sizeof(ignored)) <= 0)
		end_for(session, TRIGGER_REQUEST);
	check_exits(session);
}

static int answer_request(struct error *err, struct session *session)
{
	struct capture_trigger request = session->ending;
	struct engine *engine = session->recorder.engine;

	session->signals.wants_snapshot = false;
	request.cause = TRIGGER_REQUEST;
	request.signal = 0;
	engine->operations->describe_ending(engine, &request);
	return session->recorder.mode->request(err, &session->recorder, request);
}

static int record(struct error *err, struct session *session)
{
	struct recorder *recorder = &session->recorder;
	struct engine *engine = recorder->engine;
	uint64_t now = clock_ns(CLOCK_MONOTONIC), last_tick = now, deadline = UINT64_MAX;

	if (session->settings->duration && session->settings->duration < UINT64_MAX - now)
		deadline = now + session->settings->duration;
	while (!session->ending.cause && !recorder->done && !engine->crash.cause) {
		bool stalled = recorder_is_stalled(recorder);
		uint64_t next_tick =
			last_tick + (recorder_needs_ticks(recorder) ? TICK : QUIET_TICK);
		uint64_t wake_time = min_u64(stalled ? now + STALL_WAIT : next_tick, deadline);

		wait_for_events(session, stalled, max_u64(wake_time, now) - now);
		now = clock_ns(CLOCK_MONOTONIC);

		bool tick = now >= next_tick;

		if (tick)
			last_tick = now;
		if (now >= deadline)
			end_for(session, TRIGGER_DURATION);
		if ((tick && writer_check(err, recorder->writer) < 0) ||
		    ((!stalled || session->ending.cause) &&
		     recorder_service(err, recorder, tick) < 0) ||
		    (session->signals.wants_snapshot && !recorder->done &&
		     answer_request(err, session) < 0))
			return -1;
		if (engine->has_failed)
			end_for(session, TRIGGER_EXIT);
	}
	if (!session->signals.first_time && !recorder->done &&
	    session->ending.cause == TRIGGER_EXIT && !engine->has_failed &&
	    engine->operations->has_survivors(engine))
		notice("the %s has exited, which ends the recording, but a process of it runs on in the background; keep a daemon in the foreground, or attach to it",
		       session->child.ended ? "command" : "target");
	if (engine->crash.cause)
		session->ending = engine->crash;
	else
		engine->operations->describe_ending(engine, &session->ending);
	return recorder_finish(err, recorder, session->ending);
}

/* ---- Ending */

static int close_output(struct error *err, struct session *session, enum writer_ending ending)
{
	const char *path = session->settings->output;
	uint64_t size;

	if (writer_finish(err, session->recorder.writer, ending, &size) < 0) {
		if (writer_was_given_up(session->recorder.writer)) {
			notice("%s", err->message);
			signals_die(&session->signals);
		}
		return -1;
	}
	if (ending == ENDS_WHOLE && path && !starts_with(path, "/dev/") && isatty(STDERR_FILENO))
		notice("wrote %s (%s); next: pt-decode %s | pt-symbolize | pt-export %s", path,
		       format_size(size).text, path,
		       settings_time_calls(session->settings) ? "--explain" : "-o trace.pftrace");
	return 0;
}

static void await_command(struct session *session)
{
	struct pollfd signals = { session->signals.fd, POLLIN, 0 };
	bool has_said = session->signals.first_time || !isatty(STDERR_FILENO);

	for (signals_read(&session->signals); !session->child.ended;
	     signals_read(&session->signals)) {
		if (poll(&signals, 1, has_said ? -1 : 1000) == 0) {
			notice("the recording is complete; waiting for the command to end");
			has_said = true;
		}
	}
}

/* The scheduler's events show throttling only where it leaves a CPU idle. */
static void report_throttling(const struct session *session, const struct throttling *throttling)
{
	uint64_t throttled = throttling_since(throttling);

	if (!throttled || session->recorder.info.modelled_time)
		return;
	ledger_set(FACT_QUOTA_THROTTLED, throttled);
	notice("the CPU quota of the target's cgroup throttled it for %s during the recording; some of that may show as preemption",
	       format_duration(throttled).text);
}

static int trace(struct error *err, struct session *session)
{
	struct engine *engine = session->recorder.engine;
	const id_list *pids = &session->recorder.pids;
	AUTO(throttling_close)
	struct throttling throttling = throttling_watch(pids->count ? pids->items[0] : 0);
	enum writer_ending ending = ENDS_UNSTARTED;
	struct error later_failure;

	if (engine->operations->start(err, engine) == 0) {
		announce_readiness(session->settings);
		ending = record(err, session) < 0 ? ENDS_CUT_SHORT : ENDS_WHOLE;
		report_throttling(session, &throttling);
	}
	if (ending == ENDS_WHOLE && engine->has_failed) {
		*err = engine->failure;
		ending = ENDS_EARLY;
	}
	destroy_engine(session);
	recorder_disable_probes(&session->recorder); /* the command may run for a long time yet */
	if (ending == ENDS_WHOLE && session->ending.cause == TRIGGER_CRASH)
		recorder_report_crash(&session->ending);
	if (close_output(ending == ENDS_WHOLE ? err : &later_failure, session, ending) == 0 &&
	    ending == ENDS_WHOLE)
		return 0;

	const char *partial = writer_partial_file(session->recorder.writer);

	return partial ? error_append(err, "; %s is as it was, and what was recorded is in %s",
				      session->settings->output, partial)
		       : -1;
}

int session_run(struct error *err, const struct settings *settings)
{
	const struct recording_mode *mode = settings->full_execution ? &full_mode : &snapshot_mode;
	AUTO(session_free)
	struct session session = { .settings = settings,
				   .recorder = recorder_make(settings, mode),
				   .signals.fd = -1,
				   .attached.poll_fd = -1 };
	int result = set_up(err, &session) < 0 ? -1 : trace(err, &session);

	if (result < 0 && settings->command.count && err->status == EXIT_FAILED)
		err->status = (enum exit_status)EXIT_RECORDER_FAILED;
	if (!session.child.released)
		return result;
	/* The command may run for a long time yet, so a failure is told at once. */
	if (result < 0)
		notice("%s", err->message);
	await_command(&session);
	return result < 0 ? (int)err->status : child_exit_status(&session.child);
}
