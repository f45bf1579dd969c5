#include "pt-record/engines/valgrind/software.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "pt-record/engines/valgrind/clocks.h"
#include "pt-record/engines/valgrind/messages.h"
#include "pt-record/engines/valgrind/stack_copies.h"
#include "pt-record/settings/pt_terms.h"

#define TOOL_FROM_BIN "../libexec/pt-tools/pt-record-valgrind"
#define START_TIME NS_PER_SECOND
#define SAMPLE_RATE 1000
#define SAMPLE_WINDOW NS_PER_SECOND

enum {
	/* More than a socket holds, so that one turn takes all that was sent before it began. */
	MESSAGES_PER_TURN = 4096,
	TICKS_PER_ROUND = 3,
};

struct connection {
	int fd;
	uint32_t pid; /* 0 until its first message */
	uint64_t horizon; /* in ticks */
};

struct software_engine {
	struct engine engine;
	struct software_state state;
	ARRAY(struct connection) connections;
	struct clock_table *clocks; /* NULL until the tool has started */
	unsigned ticks;
	uint64_t last_round_time;
	struct {
		struct message message;
		uint8_t payload[MESSAGE_PAYLOAD_LIMIT + 1];
	} inbox;
};

static struct software_engine *software_of(const struct engine *engine)
{
	return (struct software_engine *)engine;
}

/* Takes over `fd`. */
static int add_connection(struct error *err, struct software_engine *software, int fd,
			  uint64_t horizon)
{
	struct epoll_event readable = { .events = EPOLLIN };

	if (fd < 0)
		return error_set(
			err, "too many processes are running to trace another; raise ulimit -n");
	if (ARRAY_PUSH(err, &software->connections, (struct connection){ fd, 0, horizon }) < 0) {
		close(fd);
		return -1;
	}
	if (epoll_ctl(software->engine.poll_fd, EPOLL_CTL_ADD, fd, &readable) < 0)
		return error_errno(err, "cannot listen to the software engine");
	return 0;
}

/* Returns the message's size, 0 at the end of the connection, or -1 if none is waiting. */
static ssize_t receive(struct software_engine *software, int fd, int *passed_fd)
{
	struct iovec space = { &software->inbox, sizeof(struct message) + MESSAGE_PAYLOAD_LIMIT };
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr header = { .msg_iov = &space,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t size = recvmsg(fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	*passed_fd = -1;
	/* A reset only says that a reply went unread; messages may still be waiting behind it. */
	if (size < 0)
		return errno == EAGAIN || errno == ECONNRESET ? -1 : 0;
	if (CMSG_FIRSTHDR(&header))
		memcpy(passed_fd, CMSG_DATA(&control.header), sizeof(*passed_fd));
	return (size_t)size < sizeof(struct message) ? 0 : size;
}

/* Takes over `passed_fd`. */
static int dispatch(struct error *err, struct software_engine *software, struct span payload,
		    int connection, int passed_fd)
{
	const struct message *message = &software->inbox.message;

	if (message->type == MESSAGE_CONNECTION)
		return add_connection(err, software, passed_fd, message->horizon);

	AUTO(close_fd) int passed = passed_fd;

	if (message->type == MESSAGE_FAILED) {
		software->engine.has_failed = true;
		error_set(&software->engine.failure, "%s", (const char *)payload.data);
		return 0;
	}
	if (message->type == MESSAGE_CLOCK_TABLE && !software->clocks)
		return clocks_map(err, passed, &software->clocks);
	return message_handle(err, &software->state, message, payload, connection);
}

/* Returns 1 if it has stopped before a likely hit, whose snapshot should hold what the other
 * processes have sent by now. */
static int serve_connection(struct error *err, struct software_engine *software, size_t index,
			    bool may_pause)
{
	const struct message *message = &software->inbox.message;

	for (int turn = 0;
	     turn < MESSAGES_PER_TURN && !recorder_is_done(software->state.context.recorder);
	     turn++) {
		struct connection *connection = &software->connections.items[index];
		int passed_fd;

		if (connection->fd < 0)
			return 0;

		ssize_t size = receive(software, connection->fd, &passed_fd);

		if (size == 0) {
			close(take_fd(&connection->fd));
			clocks_forget_process(software->clocks, connection->pid);
		}
		if (size <= 0)
			return 0;

		struct span payload = { software->inbox.payload, (size_t)size - sizeof(*message) };

		software->inbox.payload[payload.size] = 0;
		connection->horizon = message->horizon;
		connection->pid = message->pid;
		if (dispatch(err, software, payload, connection->fd, passed_fd) < 0)
			return -1;
		if (message->type == MESSAGE_HIT_SAMPLE && may_pause)
			return 1;
		turn += (int)(payload.size / 256); /* what it takes up in the socket */
	}
	return 0;
}

/* Writes a round mark, so that a decoder at the end of a pipe can go on even while the program is
 * idle. */
static int write_round(struct error *err, struct software_engine *software)
{
	uint64_t horizon = software->state.now;

	if (software->last_round_time == software->state.now)
		return 0;
	software->last_round_time = software->state.now;
	ARRAY_EACH(connection, &software->connections)
		horizon = min_u64(horizon, connection->horizon / MODEL_TICKS_PER_NS);
	if (blocked_threads_flush(err, &software->state.blocked) < 0 ||
	    thread_traces_flush(err, &software->state.traces) < 0)
		return -1;
	return recorder_round(err, software->state.context.recorder, horizon);
}

static int serve_connections(struct error *err, struct software_engine *software)
{
	for (size_t i = 0; i < software->connections.count; i++) {
		int is_paused = serve_connection(err, software, i, software->connections.count > 1);

		if (is_paused < 0)
			return -1;
		for (size_t other = 1; is_paused && other <= software->connections.count; other++) {
			if (serve_connection(err, software,
					     (i + other) % software->connections.count, false) < 0)
				return -1;
		}
	}
	return 0;
}

static int service(struct error *err, struct engine *engine, bool tick)
{
	struct software_engine *software = software_of(engine);
	/* Read before the sockets are, so that every message from before this time is already in
	 * them. */
	uint64_t present = tick ? clocks_present(software->clocks) : 0;
	size_t kept = 0;

	if (serve_connections(err, software) < 0)
		return -1;
	ARRAY_EACH(connection, &software->connections) {
		if (connection->fd >= 0)
			software->connections.items[kept++] = *connection;
	}
	software->connections.count = kept;
	software->state.present = max_u64(software->state.present, present);
	/* The program runs on while its messages are read, so the stack that is seen here is a
	 * later one. That does no harm only to a call that is stuck. */
	return software->state.context.settings->stuck_after
		       ? tracker_look(err, software->state.context.tracker, software->state.present)
		       : 0;
}

static int drain(struct error *err, struct engine *engine, bool tick, bool is_last)
{
	struct software_engine *software = software_of(engine);

	if (is_last)
		return blocked_threads_flush(err, &software->state.blocked) < 0
			       ? -1
			       : thread_traces_flush(err, &software->state.traces);
	return tick && ++software->ticks % TICKS_PER_ROUND == 0 ? write_round(err, software) : 0;
}

static int start(struct error *err, struct engine *engine)
{
	struct child *child = software_of(engine)->state.context.child;

	return child_release(err, child) < 0 ? -1
					     : child_await_exec(err, child, "the software engine");
}

static void describe_ending(struct engine *engine, struct capture_trigger *ending)
{
	const struct software_state *state = &software_of(engine)->state;
	bool has_ended = ending->cause == TRIGGER_EXIT || ending->cause == TRIGGER_CRASH;

	ending->time = max_u64(state->now, clocks_present(software_of(engine)->clocks));
	if (!has_ended || !state->ending.type)
		return;
	ending->time = state->ending.time / MODEL_TICKS_PER_NS;
	ending->tid = state->ending.tid;
	ending->address = state->ending.address;
}

static int copy_rings(struct error *err, struct engine *engine, struct snapshot *snapshot)
{
	struct software_state *state = &software_of(engine)->state;

	snapshot->time = max_u64(state->now, snapshot->hit.trigger.time);
	if (blocked_threads_flush(err, &state->blocked) < 0)
		return -1;
	return thread_traces_copy(err, &state->traces, snapshot);
}

static void report_losses(struct engine *engine)
{
	thread_traces_report_losses(&software_of(engine)->state.traces);
}

/* Every live process has a connection, even a child that has sent nothing yet. */
static bool has_survivors(struct engine *engine)
{
	struct software_engine *software = software_of(engine);

	ARRAY_EACH(connection, &software->connections) {
		if (connection->fd >= 0 && connection->pid != software->state.command_pid)
			return true;
	}
	return false;
}

static void destroy(struct engine *engine)
{
	struct software_engine *software = software_of(engine);

	ARRAY_EACH(connection, &software->connections)
		close_fd(&connection->fd);
	array_free(&software->connections);
	clocks_release(software->clocks);
	blocked_threads_free(&software->state.blocked);
	handled_faults_free(&software->state.faults);
	releases_free(&software->state.releases);
	thread_traces_free(&software->state.traces);
	close_fd(&engine->poll_fd);
	free(software);
}

int software_find_tool(struct error *err, char **ret)
{
	char self[PATH_MAX] = "", path[PATH_MAX + sizeof(TOOL_FROM_BIN)];

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_errno(err, "cannot find the software engine: /proc/self/exe");
	snprintf(path, sizeof(path), "%.*s%s", (int)(path_last_part(self) - self), self,
		 TOOL_FROM_BIN);
	*ret = realpath(path, NULL);
	if (*ret)
		return 0;
	return error_set(
		err,
		"the software engine is not installed (%s is missing); install the valgrind package and build pt-tools again",
		path);
}

static void describe_model(const struct engine_context *context)
{
	const struct settings *settings = context->settings;
	struct capture_info *info = context->info;

	info->engine = "software";
	info->modelled_time = info->has_wakeups = true;
	info->pt_config = PT_CONFIG_PT | PT_CONFIG_BRANCH | PT_CONFIG_TSC | PT_CONFIG_MTC |
			  MODEL_MTC_PERIOD << PT_MTC_PERIOD_SHIFT;
	if (settings->resolution != RESOLUTION_LOW)
		info->pt_config |= PT_CONFIG_CYC | 1 << PT_CYC_THRESH_SHIFT;
	if (settings->resolution == RESOLUTION_HIGH)
		info->pt_config |= PT_CONFIG_NORETCOMP;
	info->ring_size = context->rings_overwrite ? settings->ring_size ?: DEFAULT_RING_SIZE : 0;
	pt_term_set(&info->pt_config, "psb_period", pt_psb_period_for(info->ring_size));
	info->tsc = (struct tsc_conversion){ .mult = (UINT64_C(1) << 31) / MODEL_TICKS_PER_NS,
					     .shift = 31 };
	info->tsc_ctc_numerator = MODEL_TICKS_PER_CTC;
	info->tsc_ctc_denominator = 1;
	info->nominal_ratio = MODEL_BUS_RATIO;
	info->anchor_time = START_TIME;
	/* A ring holds only milliseconds of trace, so samples must cover the rest of a longer
	 * call. */
	if ((settings_time_calls(settings) && context->rings_overwrite) || settings->sample_rate)
		info->sample_period = NS_PER_SECOND / (settings->sample_rate ?: SAMPLE_RATE);
}

static int64_t to_ticks(uint64_t ns)
{
	return (int64_t)min_u64(ns, INT64_MAX / MODEL_TICKS_PER_NS) * MODEL_TICKS_PER_NS;
}

static int fork_tool(struct error *err, struct software_engine *software, const char *tool,
		     int connection)
{
	static const char *const core_options[] = {
		"--tool=pt-record",	"--command-line-only=yes", "--quiet",	       "--vgdb=no",
		"--trace-children=yes", "--fair-sched=yes",	   "--sanity-level=0",
	};
	const struct engine_context *context = &software->state.context;
	const struct settings *settings = context->settings;
	const struct capture_info *info = context->info;
	bool copies_stacks = context->rings_overwrite || info->sample_period;
	const struct {
		const char *name;
		int64_t value;
	} numbers[] = {
		{ "max-threads", THREAD_LIMIT + 1 },
		{ "connection", connection },
		{ "clock-table", -1 },
		{ "start-time", START_TIME * MODEL_TICKS_PER_NS },
		{ "psb-period", (int64_t)pt_psb_period_bytes(
					(unsigned)pt_term_get(info->pt_config, "psb_period")) },
		{ "cycles", !!(info->pt_config & PT_CONFIG_CYC) },
		{ "compress-returns", !(info->pt_config & PT_CONFIG_NORETCOMP) },
		{ "time-calls", settings_time_calls(settings) },
		{ "slower-than", to_ticks(settings_threshold(settings)) },
		{ "sample-period", to_ticks(info->sample_period) },
		{ "stack-size", copies_stacks ? (int64_t)stack_copy_size(settings) : 0 },
	};
	char launcher[PATH_MAX + 32], options[COUNT_OF(numbers)][48];
	AUTO(free_memory)
	const char **argv =
		calloc(COUNT_OF(core_options) + COUNT_OF(numbers) + settings->command.count + 3,
		       sizeof(*argv));
	size_t count = 0;

	if (!argv)
		return error_memory(err);
	argv[count++] = tool;
	for (size_t i = 0; i < COUNT_OF(core_options); i++)
		argv[count++] = core_options[i];
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		snprintf(options[i], sizeof(options[i]), "--%s=%" PRId64, numbers[i].name,
			 numbers[i].value);
		argv[count++] = options[i];
	}
	argv[count++] = "--";
	ARRAY_EACH(word, &settings->command)
		argv[count++] = *word;
	snprintf(launcher, sizeof(launcher), "VALGRIND_LAUNCHER=%s", tool);
	return child_fork(err, context->child, settings, argv, launcher, connection);
}

static int check_program(struct error *err, const struct settings *settings)
{
	const char *option = settings_hardware_option(settings);
	AUTO(free_memory) char *path = NULL;
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct error not_elf;

	if (option)
		return error_usage(
			err, "%s needs Intel PT hardware; the software engine does not have it",
			option);
	if (program_find(err, settings->command.items[0], &path) < 0)
		return -1;
	if (elf_file_open(&not_elf, path, &file) == 0 && file->is_32_bit)
		return error_set(err, "%s is a 32-bit program, which only --engine pt can trace",
				 path);
	return 0;
}

int software_engine_create(struct error *err, const struct engine_context *context,
			   struct engine **ret)
{
	static const struct engine_operations operations = {
		.start = start,
		.service = service,
		.describe_ending = describe_ending,
		.copy_rings = copy_rings,
		.drain = drain,
		.report_losses = report_losses,
		.has_survivors = has_survivors,
		.destroy = destroy,
	};
	AUTO(free_memory) char *tool = NULL;
	int ends[2];

	if (check_program(err, context->settings) < 0 || software_find_tool(err, &tool) < 0)
		return -1;

	struct software_engine *software = calloc(1, sizeof(*software));

	if (!software)
		return error_memory(err);
	software->engine = (struct engine){
		.operations = &operations,
		.poll_fd = epoll_create1(EPOLL_CLOEXEC),
		.cpu_count = 1,
		.sample_window = SAMPLE_WINDOW,
		.needs_ticks = context->settings->stuck_after,
		.can_stall_target = true,
	};
	software->state.context = *context;
	software->state.traces.context = software->state.blocked.context = &software->state.context;
	software->state.faults.context = software->state.releases.context =
		&software->state.context;
	software->state.now = START_TIME;
	*ret = &software->engine;
	describe_model(context);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, "cannot connect to the software engine");

	AUTO(close_fd) int theirs = ends[1];

	if (add_connection(err, software, ends[0], 0) < 0 ||
	    fork_tool(err, software, tool, theirs) < 0)
		return -1;
	software->state.command_pid = (uint32_t)context->child->pid;
	return ARRAY_PUSH(err, context->pids, software->state.command_pid);
}
