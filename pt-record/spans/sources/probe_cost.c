#include "pt-record/spans/sources/probe_cost.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "common/arch/practice.h"
#include "common/util/notice.h"
#include "common/util/units.h"
#include "pt-record/bpf/uprobe_links.h"
#include "pt-record/perf/breakpoint.h"
#include "pt-record/perf/event.h"
#include "pt-record/system/clock.h"
#include "pt-record/system/proc.h"

#define BATCHES 8
#define CALLS_IN_BATCH 8
#define COSTLY_PERCENT 10

/* The quickest batch is the one that nothing interrupted. */
static uint64_t measure(void (*function)(void))
{
	uint64_t quickest = UINT64_MAX;

	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t began = clock_ns(CLOCK_MONOTONIC);

		for (int call = 0; call < CALLS_IN_BATCH; call++)
			function();
		quickest = min_u64(quickest, clock_ns(CLOCK_MONOTONIC) - began);
	}
	return quickest / CALLS_IN_BATCH;
}

uint64_t probe_cost_of_breakpoint(const struct event_scope *scope, int bpf_program)
{
	struct perf_event_attr attributes = breakpoint_make(sizeof(uint64_t), false).attributes;
	AUTO(ring_close) struct ring ring = { .data_size = bpf_program < 0 ? 8 * PAGE_BYTES : 0 };
	struct error refusal;

	attributes.bp_addr = (uintptr_t)practice_emulated;
	attributes.disabled = 0;

	int fd = scope_open_event(scope, &attributes, 0, ANY_CPU, -1);

	if (fd < 0 || ring_add_event(&refusal, &ring, fd) < 0 ||
	    (bpf_program >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program) < 0))
		return 0;
	return measure(practice_emulated);
}

void probe_cost_of_uprobes(const struct programs *programs, struct closer *closer,
			   struct probe_costs *ret)
{
	AUTO(processes_free) struct processes table = { 0 };
	AUTO(close_fd) int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	uint64_t offsets[] = { (uintptr_t)practice_emulated, (uintptr_t)practice_stepped };
	uint64_t cookies[] = { UINT64_MAX, UINT64_MAX };
	struct uprobe_places places = { { offsets, .count = COUNT_OF(offsets) },
					{ cookies, .count = COUNT_OF(cookies) } };
	struct code_ranges code = { 0 };
	struct thread_id self = { (uint32_t)getpid(), (uint32_t)gettid() };
	descriptor_list links = { 0 };
	struct error unreadable;

	proc_read_code(&unreadable, (uint32_t)getpid(), &table, &code);

	const struct process_mapping *text = code_ranges_find(&code, offsets[0]);

	for (size_t i = 0; text && i < COUNT_OF(offsets); i++)
		offsets[i] += text->offset - text->start;
	if (text)
		uprobe_link(programs->on_uprobe, programs->has_uprobe_multi, file, &places,
			    (uint32_t)getpid(), &links);
	ret->emulated = measure(practice_emulated) ?: 1;
	ret->stepped = measure(practice_stepped);
	if (programs_follow_thread(&unreadable, programs, self) == 0)
		ret->pairing = max_u64(measure(practice_emulated), ret->emulated) - ret->emulated;
	bpf_map_delete_elem(programs->threads, &self.tid);
	closer_add(closer, &links);
	closer_run(closer);
}

bool probe_load_is_heavy(struct probe_load load)
{
	return load.calls && 100 * load.time_taken / load.elapsed >= COSTLY_PERCENT;
}

void probe_cost_report(const char *trigger, struct probe_load load, const char *cheaper)
{
	uint64_t percent = 100 * load.time_taken / load.elapsed;

	notice("%s is called %" PRIu64 " times a second; timing it takes %s a call, or %" PRIu64
	       "%% of a core; %s%sto spare the program, let it time itself and call magic_trace_stop_indicator (--trigger .)",
	       trigger, load.calls * NS_PER_SECOND / load.elapsed,
	       format_duration(load.time_taken / load.calls).text, percent, cheaper ?: "",
	       cheaper ? "; " : "");
}
