#include "pt-record/bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "pt-record/bpf/uprobe_links.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/memory_limit.h"
#include "pt-record/system/proc.h"

#define FEWEST_TASKS 32768
#define PROBE_LIMIT 4096
#define RETURN_LIMIT 32768
#define FEWEST_WAIT_BUFFERS 256
#define MOST_WAIT_BUFFERS 2048
#define SPAN_RING_SIZE (4 * MIB)
/* Enough for a second of a busy target's stacks, of their usual size. */
#define THREAD_RING_FOR_EACH_CPU (16 * MIB)
#define LARGEST_THREAD_RING (256 * MIB)
#define STACKLESS_THREAD_RING (8 * MIB)
#define CLOCK_TRIES 4
#define CLOCK_BASELINE NS_PER_SECOND

extern const uint8_t bpf_object_start[], bpf_object_end[];
__asm__(".pushsection .rodata\n.balign 8\nbpf_object_start:\n.incbin \"" BPF_OBJECT
	"\"\nbpf_object_end:\n.popsection");

int programs_check(struct error *err)
{
	struct utsname system;

	uname(&system);
	if (!process_has_capability(CAP_SYS_ADMIN) &&
	    !(process_has_capability(CAP_BPF) && process_has_capability(CAP_PERFMON)))
		return error_set(err, "it needs root, or CAP_BPF and CAP_PERFMON");
	if (strverscmp(system.release, "5.15") < 0)
		return error_set(err, "it needs Linux 5.15 or later");
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return error_set(err,
				 "it needs a kernel that was built with CONFIG_DEBUG_INFO_BTF");
	return 0;
}

/* ---- Loading */

static struct bpf_map *map_named(const struct programs *programs, const char *name)
{
	return bpf_object__find_map_by_name(programs->object, name);
}

static struct bpf_program *program_named(const struct programs *programs, const char *name)
{
	return bpf_object__find_program_by_name(programs->object, name);
}

static size_t thread_ring_size(const struct programs *programs)
{
	uint64_t wanted = programs->settings.takes_samples
				  ? THREAD_RING_FOR_EACH_CPU * programs->scope->cpus.count
				  : STACKLESS_THREAD_RING;
	uint64_t limit = min_u64(wanted, memory_limit() / 16);
	size_t size = LARGEST_THREAD_RING;

	while (size > MIB && size > limit)
		size /= 2;
	return size;
}

static int size_maps(struct programs *programs, size_t thread_count)
{
	const struct kernel_settings *settings = &programs->settings;
	bool has_trigger = settings->has_trigger, has_sockets = settings->watches_sockets;
	bool has_spans = has_trigger || has_sockets || settings->watches_idle_waits;
	const struct {
		const char *name;
		size_t entries;
	} sizes[] = {
		{ "cpus", settings->cpu_count },
		{ "processes", FEWEST_TASKS },
		{ "threads", max_u64(FEWEST_TASKS, 4 * thread_count) },
		{ "buffers", settings->buffer_count },
		{ "strings", max_u64(1, (uint64_t)SPAN_LIMIT * settings->string_count) },
		{ "probes", has_trigger ? PROBE_LIMIT : 1 },
		{ "returns", has_trigger ? RETURN_LIMIT : 1 },
		{ "connections", has_sockets ? SPAN_LIMIT : 1 },
		{ "exchanges", has_sockets ? SOCKET_SLOTS : 1 },
		{ "arrivals", has_sockets ? SOCKET_SLOTS : 1 },
		{ "span_ring", has_spans ? SPAN_RING_SIZE : 16 * KIB },
		{ "thread_ring", thread_ring_size(programs) },
	};
	int result = bpf_map__set_value_size(map_named(programs, "buffers"),
					     sizeof(struct stack_record) + settings->stack_size +
						     STACK_PAGE);

	for (size_t i = 0; i < COUNT_OF(sizes) && result == 0; i++)
		result = bpf_map__set_max_entries(map_named(programs, sizes[i].name),
						  (uint32_t)sizes[i].entries);
	return result
		       ?: bpf_map__set_initial_value(map_named(programs, ".rodata.settings"),
						     settings, sizeof(*settings));
}

/* Whether the program is on a socket tracepoint, or on a function that older kernels need in its
 * place. */
static bool is_socket_program(const struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	return starts_with(section, "tp_btf/sk_") || strstr(section, "sock_") ||
	       starts_with(section, "fexit/");
}

static void choose_socket_programs(struct programs *programs)
{
	struct btf *kernel = programs->settings.watches_sockets ? btf__load_vmlinux_btf() : NULL;
	bool has_tracepoints =
		kernel &&
		btf__find_by_name_kind(kernel, "btf_trace_sock_send_length", BTF_KIND_TYPEDEF) > 0;
	struct bpf_program *program;

	bpf_object__for_each_program(program, programs->object)
	{
		if (!is_socket_program(program))
			continue;

		const char *section = bpf_program__section_name(program);
		bool is_wanted =
			starts_with(section, "tp_btf/")
				? has_tracepoints ||
					  strcmp(section, "tp_btf/inet_sock_set_state") == 0
				: !has_tracepoints && kernel &&
					  btf__find_by_name_kind(kernel, strchr(section, '/') + 1,
								 BTF_KIND_FUNC) > 0;

		bpf_program__set_autoload(program, programs->settings.watches_sockets && is_wanted);
	}
	btf__free(kernel);
}

static void choose_programs(struct programs *programs)
{
	const struct kernel_settings *settings = &programs->settings;
	const struct {
		const char *name;
		bool is_needed;
	} optional[] = {
		{ "on_uprobe", settings->may_use_uprobes && settings->has_trigger },
		{ "on_release", settings->watches_releases },
		{ "on_breakpoint", settings->has_trigger },
		{ "on_timer", settings->takes_samples },
		{ "on_waking", settings->watches_waits },
		{ "flush", settings->watches_waits },
		{ "on_system_call", settings->watches_idle_waits },
		{ "is_socket_open", settings->watches_sockets },
		{ "on_signal", settings->fault_signals != 0 },
	};

	for (size_t i = 0; i < COUNT_OF(optional); i++)
		bpf_program__set_autoload(program_named(programs, optional[i].name),
					  optional[i].is_needed);
	choose_socket_programs(programs);
	programs->has_uprobe_multi = settings->may_use_uprobes && kernel_has_uprobe_multi();
	if (!programs->has_uprobe_multi)
		return;
	bpf_program__set_expected_attach_type(program_named(programs, "on_uprobe"),
					      UPROBE_MULTI_ATTACHMENT);
	bpf_program__set_expected_attach_type(program_named(programs, "on_release"),
					      UPROBE_MULTI_ATTACHMENT);
}

/* NULL if it fails. */
static void *map_array(struct programs *programs, const char *name)
{
	const struct bpf_map *map = map_named(programs, name);
	size_t size = (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
	void *array = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
	struct error no_memory;

	if (array == MAP_FAILED)
		return NULL;
	if (ARRAY_PUSH(&no_memory, &programs->mappings, (struct span){ array, size }) == 0)
		return array;
	munmap(array, size);
	return NULL;
}

static int attach(struct error *err, struct programs *programs, const char *name)
{
	struct bpf_program *program = program_named(programs, name);

	if (!bpf_program__autoload(program))
		return 0;
	if (ARRAY_RESERVE(err, &programs->links, programs->links.count + 1) < 0)
		return -1;

	struct bpf_link *link = bpf_program__attach(program);

	return link ? ARRAY_PUSH(err, &programs->links, link)
		    : error_errno(err, "the kernel would not attach the BPF program %s", name);
}

static int connect_to_kernel(struct error *err, struct programs *programs)
{
	programs->on_uprobe = bpf_program__fd(program_named(programs, "on_uprobe"));
	programs->on_release = bpf_program__fd(program_named(programs, "on_release"));
	programs->on_breakpoint = bpf_program__fd(program_named(programs, "on_breakpoint"));
	programs->on_timer = bpf_program__fd(program_named(programs, "on_timer"));
	programs->is_socket_open = bpf_program__fd(program_named(programs, "is_socket_open"));
	programs->processes = bpf_map__fd(map_named(programs, "processes"));
	programs->threads = bpf_map__fd(map_named(programs, "threads"));
	programs->probes = bpf_map__fd(map_named(programs, "probes"));
	programs->returns = bpf_map__fd(map_named(programs, "returns"));
	programs->span_ring = bpf_map__fd(map_named(programs, "span_ring"));
	programs->thread_ring = bpf_map__fd(map_named(programs, "thread_ring"));
	programs->state = map_array(programs, "state");
	programs->cpus = map_array(programs, "cpus");
	programs->table = map_array(programs, "table");
	programs->strings = map_array(programs, "strings");
	programs->connections = map_array(programs, "connections");
	programs->exchanges = map_array(programs, "exchanges");
	if (!programs->state || !programs->cpus || !programs->table || !programs->strings ||
	    !programs->connections || !programs->exchanges)
		return error_errno(err, "cannot map the BPF programs' tables");
	if (attach(err, programs, "on_exit") < 0 || attach(err, programs, "on_exec") < 0 ||
	    attach(err, programs, "on_fork") < 0 || attach(err, programs, "flush") < 0)
		return -1;
	programs->flush =
		programs->settings.watches_waits ? bpf_link__fd(ARRAY_LAST(&programs->links)) : -1;
	return 0;
}

static void complete_settings(struct kernel_settings *settings, size_t thread_count)
{
	struct stat space;

	if (!proc_sees_all_processes() && stat("/proc/self/ns/pid", &space) == 0)
		settings->pid_namespace = (uint32_t)space.st_ino;
	settings->cpu_count = (uint32_t)libbpf_num_possible_cpus();
	settings->buffer_count = settings->cpu_count * BUFFERS_PER_CPU + 1;
	if (settings->takes_samples)
		settings->buffer_count +=
			min_u64(min_u64(FEWEST_WAIT_BUFFERS + 2 * thread_count, MOST_WAIT_BUFFERS),
				memory_limit() / 16 / settings->stack_size);
}

int programs_load(struct error *err, struct kernel_settings settings, size_t thread_count,
		  const struct event_scope *scope, struct programs **ret)
{
	AUTO(programs_destroyp) struct programs *programs = calloc(1, sizeof(*programs));
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "pt_record");

	if (!programs)
		return error_memory(err);
	if (!getenv("PT_BPF_LOG")) /* the verifier's log can be megabytes */
		libbpf_set_print(NULL);
	complete_settings(&settings, thread_count);
	programs->settings = settings;
	programs->scope = scope;
	programs->object = bpf_object__open_mem(
		bpf_object_start, (size_t)(bpf_object_end - bpf_object_start), &options);
	if (!programs->object || size_maps(programs, thread_count) < 0)
		return error_errno(err, "cannot prepare the BPF programs");
	choose_programs(programs);
	if (bpf_object__load(programs->object) < 0)
		return error_errno(err, "the kernel refused the BPF programs");
	if (connect_to_kernel(err, programs) < 0)
		return -1;
	programs_compare_clocks(programs);
	*ret = TAKE(programs);
	return 0;
}

void programs_destroy(struct programs *programs)
{
	if (!programs)
		return;
	ARRAY_EACH(link, &programs->links)
		bpf_link__destroy(*link);
	ARRAY_EACH(mapping, &programs->mappings)
		munmap((void *)mapping->data, mapping->size);
	array_free(&programs->links);
	array_free(&programs->mappings);
	bpf_object__close(programs->object);
	free(programs);
}

/* ---- Following the target */

static int find_layout(struct error *err, uint32_t pid, uint64_t *ret)
{
	AUTO(processes_free) struct processes table = { 0 };
	struct code_ranges code = { 0 };

	if (proc_read_code(err, pid, &table, &code) < 0)
		return -1;
	*ret = code.count ? 1 : pid;
	for (size_t i = 0; i < code.count; i++)
		*ret = return_key(*ret, code.ranges[i].start + code.ranges[i].mapping->inode);
	return 0;
}

int programs_follow(struct error *err, const struct programs *programs, uint32_t pid,
		    bool awaits_exec)
{
	struct followed_process process = { .awaits_exec = awaits_exec };

	if (!awaits_exec && find_layout(err, pid, &process.layout) < 0)
		return -1;
	if (bpf_map_update_elem(programs->processes, &pid, &process, BPF_ANY) < 0)
		return error_errno(err, "cannot have BPF follow process %u", pid);
	return 0;
}

bool programs_have_process(const struct programs *programs, uint32_t pid, uint64_t *layout)
{
	struct followed_process process = { 0 };
	bool is_followed = bpf_map_lookup_elem(programs->processes, &pid, &process) == 0;

	if (layout)
		*layout = process.layout;
	return is_followed;
}

int programs_follow_thread(struct error *err, const struct programs *programs,
			   struct thread_id thread)
{
	struct followed_thread state = { .pid = thread.pid };

	programs_have_process(programs, thread.pid, &state.layout);
	if (bpf_map_update_elem(programs->threads, &thread.tid, &state, BPF_ANY) < 0)
		return error_errno(err, "cannot have BPF follow thread %u", thread.tid);
	return 0;
}

int programs_start(struct error *err, struct programs *programs)
{
	struct bpf_program *program;

	if (attach(err, programs, "on_signal") < 0 || attach(err, programs, "on_waking") < 0 ||
	    attach(err, programs, "on_switch") < 0 || attach(err, programs, "on_system_call") < 0)
		return -1;
	bpf_object__for_each_program(program, programs->object)
	{
		if (is_socket_program(program) &&
		    attach(err, programs, bpf_program__name(program)) < 0)
			return -1;
	}
	/* Start only now: a request that was read while some programs were not attached may have
	 * had an unseen reply. */
	programs->state->started_at = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

bool programs_has_socket(const struct programs *programs, uint64_t socket, uint64_t inode)
{
	uint64_t arguments[] = { socket, inode };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return bpf_prog_test_run_opts(programs->is_socket_open, &run) == 0 && run.retval;
}

/* The kernel walks its tasks as the iterator is read, and breaks off after a million. */
int programs_flush(struct error *err, const struct programs *programs, uint64_t told_before)
{
	AUTO(close_fd) int walk = bpf_iter_create(programs->flush);
	ssize_t result = -1;
	char nothing;

	programs->state->told_before = told_before;
	while (walk >= 0 && (result = read(walk, &nothing, 1)) < 0 &&
	       (errno == EAGAIN || errno == EINTR))
		continue;
	return result < 0 ? error_errno(err, "cannot ask the kernel for the target's waits") : 0;
}

/* ---- Clocks */

void programs_compare_clocks(struct programs *programs)
{
	struct clock_bridge *clocks = &programs->clocks;
	uint64_t quickest = UINT64_MAX;

	for (int i = 0; !programs->scope->uses_monotonic_clock && i < CLOCK_TRIES; i++) {
		uint64_t before = scope_now(programs->scope), now = clock_ns(CLOCK_MONOTONIC);
		uint64_t taken = scope_now(programs->scope) - before;

		if (taken < quickest)
			clocks->newest = (struct clock_pair){ now, before + taken / 2 };
		quickest = min_u64(quickest, taken);
	}
	if (clocks->newest.monotonic - clocks->newer.monotonic < CLOCK_BASELINE &&
	    clocks->older.monotonic)
		return;
	clocks->older = clocks->newer.monotonic ? clocks->newer : clocks->newest;
	clocks->newer = clocks->newest;
}

static double drift(const struct clock_bridge *clocks)
{
	uint64_t elapsed = clocks->newest.monotonic - clocks->older.monotonic;
	int64_t gained = (int64_t)(clocks->newest.perf - clocks->older.perf - elapsed);

	return elapsed < CLOCK_BASELINE / 100 ? 0 : (double)gained / (double)elapsed;
}

uint64_t programs_recording_time(const struct programs *programs, uint64_t time)
{
	const struct clock_bridge *clocks = &programs->clocks;
	int64_t distance = (int64_t)(time - clocks->newest.monotonic);

	return clocks->newest.perf +
	       (uint64_t)(distance + (int64_t)((double)distance * drift(clocks)));
}

uint64_t programs_kernel_time(const struct programs *programs, uint64_t time)
{
	return time - programs->clocks.newest.perf + programs->clocks.newest.monotonic;
}
