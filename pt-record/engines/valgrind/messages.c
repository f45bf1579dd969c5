#include "pt-record/engines/valgrind/messages.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "pt-record/engines/valgrind/stack_copies.h"
#include "pt-record/system/faults.h"

static uint64_t to_ns(uint64_t ticks)
{
	return ticks / MODEL_TICKS_PER_NS;
}

static struct sideband_record record_for(const struct message *message, uint32_t type)
{
	return (struct sideband_record){ .type = type,
					 .pid = message->pid,
					 .tid = message->tid,
					 .cpu = UNKNOWN_ID,
					 .time = to_ns(message->time) };
}

static bool is_traced(const struct software_state *state, const struct message *message)
{
	return !state->context.settings->single_thread || message->tid == state->command_pid;
}

static int handle_name(struct error *err, struct software_state *state,
		       const struct message *message, const char *name)
{
	struct sideband_record record = record_for(message, PERF_RECORD_COMM);

	record.comm = name;
	if (message->type == MESSAGE_EXEC) {
		record.misc = PERF_RECORD_MISC_COMM_EXEC;
		if (message->pid == state->command_pid)
			state->ending.type = 0;
	}
	return recorder_sideband(err, state->context.recorder, &record);
}

/* The tool watches a call's return address, so it needs no site at a function's return
 * instructions. It uses a JIT's own return instruction only because all of an interpreter's
 * functions return to one place, which would be costly to watch. */
static void add_trigger(struct mapping_reply *reply, const struct site *site)
{
	if (!site || reply->trigger_count == REPLY_ADDRESS_LIMIT ||
	    site->role == SITE_GO_RECOVERY ||
	    (site->role == SITE_RET && site->runtime != RUNTIME_JIT))
		return;

	bool needs_return_address = site->role == SITE_ENTRY &&
				    !(site->has_all_returns && site->runtime == RUNTIME_JIT);

	reply->triggers[reply->trigger_count] = site->address;
	reply->trigger_kinds[reply->trigger_count++] = needs_return_address	? TRIGGER_KIND_ENTRY
						       : site_starts_span(site) ? TRIGGER_KIND_START
										: TRIGGER_KIND_END;
}

static void send_reply(const struct software_state *state, int connection,
		       struct mapping_reply *reply)
{
	const struct settings *settings = state->context.settings;

	recorder_enable_probes(state->context.recorder);
	reply->wants_new_code = target_may_be_jit(state->context.target);
	reply->wants_memory = settings_read_arguments(settings);
	reply->wants_registers |= reply->wants_memory || settings->until;
	send(connection, reply, sizeof(*reply), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static int handle_mapping(struct error *err, struct software_state *state,
			  const struct message *message, const char *path, int connection)
{
	struct sideband_record record = record_for(message, PERF_RECORD_MMAP2);
	struct mapped_code code;

	record.misc = PERF_RECORD_MISC_USER;
	record.mmap = (typeof(record.mmap)){
		.start = message->mapping.start,
		.size = message->mapping.size,
		.offset = message->mapping.offset,
		.device = (uint64_t)major(message->mapping.device) << 32 |
			  minor(message->mapping.device),
		.inode = message->mapping.inode,
		.protection = (uint32_t)message->mapping.protection,
		.flags = MAP_PRIVATE,
		.path = path,
	};

	int result = recorder_mapping(err, state->context.recorder, &record, &code);
	struct mapping_reply reply = { .has_image = !code.needs_copy };
	bool is_in_go = false;

	ARRAY_EACH(address, &code.trigger_addresses) {
		const struct site *site =
			site_table_find(recorder_sites(state->context.recorder), *address);

		add_trigger(&reply, site);
		is_in_go |= site && site_was_named(site) && site->runtime == RUNTIME_GO;
	}
	if (result == 0 && is_in_go && !state->context.settings->no_wakeups)
		result = releases_add_sites(err, &state->releases, message, path, &reply);
	array_free(&code.trigger_addresses);
	send_reply(state, connection, &reply);
	return result;
}

/* A JIT compiler names its code before it runs it, so this is the time to read the names.
 * The program waits, or it could name the next code at this address first. */
static int handle_code(struct error *err, const struct software_state *state,
		       const struct message *message, struct span code, int connection)
{
	struct recorder *recorder = state->context.recorder;
	uint64_t time = to_ns(message->time);
	struct mapping_reply reply = { 0 };
	struct jit_site change;
	int found;

	if (recorder_expect_jit_names(err, recorder, message->pid) < 0 ||
	    recorder_read_jit_names(err, recorder, time) < 0)
		return -1;
	while ((found = recorder_next_jit_site(err, recorder, message->pid, &change)) > 0)
		add_trigger(&reply, change.is_gone ? NULL : &change.site);
	send_reply(state, connection, &reply);
	if (found < 0 || !code.size)
		return found;
	return recorder_memory(err, recorder, message->pid, time, message->address, code);
}

static int handle_start(struct error *err, struct software_state *state,
			const struct message *message)
{
	struct sideband_record record = record_for(message, PERF_RECORD_FORK);

	record.parent.pid = message->parent.pid;
	record.parent.tid = message->parent.tid;
	return recorder_sideband(err, state->context.recorder, &record);
}

static int handle_exit(struct error *err, struct software_state *state,
		       const struct message *message)
{
	struct sideband_record record = record_for(message, PERF_RECORD_EXIT);

	record.parent.pid = record.parent.tid = message->pid;
	if (recorder_sideband(err, state->context.recorder, &record) < 0)
		return -1;
	if (message->tid == message->pid &&
	    recorder_read_jit_names(err, state->context.recorder, record.time) < 0)
		return -1;
	return thread_traces_thread_exited(err, &state->traces, message->tid);
}

static int handle_sample(struct error *err, const struct software_state *state,
			 const struct message *message, struct span payload)
{
	enum sample_cause cause = message->type == MESSAGE_HIT_SAMPLE	  ? SAMPLE_HIT
				  : message->type == MESSAGE_WAKER_SAMPLE ? SAMPLE_RELEASE
									  : SAMPLE_TIMER;

	return stack_copy_record(err, &state->context, cause, message, payload);
}

static int handle_call(struct error *err, const struct software_state *state,
		       const struct message *message, int connection)
{
	const struct site *site =
		site_table_find(recorder_sites(state->context.recorder), message->call.address);
	bool is_return = message->type == MESSAGE_TRIGGER_RETURNED;
	struct call_event event = {
		.pid = message->pid,
		.tid = message->tid,
		.cpu = UNKNOWN_ID,
		.time = to_ns(message->time),
		.address = message->call.address,
		.return_address = message->call.return_address,
		.is_stopped = !is_return && settings_read_arguments(state->context.settings),
	};
	int result = 0;

	memcpy(event.registers, message->call.registers, sizeof(event.registers));
	if (is_traced(state, message) && (is_return || site))
		result = tracker_hit(err, state->context.tracker, is_return ? NULL : site, &event);
	if (event.is_stopped)
		send_reply(state, connection, &(struct mapping_reply){ 0 });
	return result;
}

static int handle_release(struct error *err, struct software_state *state,
			  const struct message *message, int connection)
{
	int result =
		is_traced(state, message) ? releases_record(err, &state->releases, message) : 0;

	send_reply(state, connection, &(struct mapping_reply){ 0 });
	return result;
}

/* The command's own end is known from its exit status. */
static int handle_kill(struct error *err, struct software_state *state,
		       const struct message *message)
{
	struct capture_trigger crash = { TRIGGER_CRASH,	       message->pid,
					 message->killed.tid,  message->killed.signal,
					 to_ns(message->time), .address = message->killed.address };

	if (message->pid == state->command_pid || !is_traced(state, message) ||
	    !signal_is_fault(crash.signal))
		return 0;
	return recorder_child_crashed(err, state->context.recorder, crash);
}

int message_handle(struct error *err, struct software_state *state, const struct message *message,
		   struct span payload, int connection)
{
	const char *text = (const char *)payload.data;

	state->now = max_u64(state->now, to_ns(message->time));
	if (is_traced(state, message) &&
	    (blocked_threads_note(err, &state->blocked, message, payload) < 0 ||
	     handled_faults_note(err, &state->faults, message, payload) < 0))
		return -1;
	switch (message->type) {
	case MESSAGE_TRACE:
		return is_traced(state, message)
			       ? thread_traces_append(err, &state->traces, message->pid,
						      message->tid, message->time, payload)
			       : 0;
	case MESSAGE_EXEC:
	case MESSAGE_NAME:
		return handle_name(err, state, message, text);
	case MESSAGE_MAPPING:
		return handle_mapping(err, state, message, text, connection);
	case MESSAGE_CODE:
		return handle_code(err, state, message, payload, connection);
	case MESSAGE_THREAD_START:
		return handle_start(err, state, message);
	case MESSAGE_THREAD_EXIT:
		return handle_exit(err, state, message);
	case MESSAGE_PROCESS_ENDING:
		if (message->pid == state->command_pid && !state->ending.type)
			state->ending = *message;
		return 0;
	case MESSAGE_KILLED:
		return handle_kill(err, state, message);
	case MESSAGE_BLOCKING:
	case MESSAGE_RESUMED:
	case MESSAGE_FAULT:
	case MESSAGE_FAULT_HANDLED:
		return 0;
	case MESSAGE_TIMER_SAMPLE:
	case MESSAGE_HIT_SAMPLE:
	case MESSAGE_WAKER_SAMPLE:
		return is_traced(state, message) ? handle_sample(err, state, message, payload) : 0;
	case MESSAGE_TRIGGER_REACHED:
	case MESSAGE_TRIGGER_RETURNED:
		return handle_call(err, state, message, connection);
	case MESSAGE_RELEASE:
		return handle_release(err, state, message, connection);
	default:
		return error_set(
			err,
			"the software engine is from another version of pt-record; reinstall it");
	}
}
