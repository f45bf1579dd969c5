#include "pt-record/bpf/uprobe_links.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "pt-record/perf/event.h"
#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"

#define UPROBE_PMU "/sys/bus/event_source/devices/uprobe/type"

/* The part of union bpf_attr for such a link, which libbpf has only from version 1.3. */
struct multi_link {
	uint32_t program, target, attachment, flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, uprobe_flags, pid, padding;
};

static int link_many(struct multi_link link)
{
	link.attachment = UPROBE_MULTI_ATTACHMENT;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link));
}

/* A kernel that has such links refuses a folder with EBADF. Early ones filter by thread and not by
 * process; the release that fixed that also began to refuse a negative pid with EINVAL. */
bool kernel_has_uprobe_multi(void)
{
	static const struct bpf_insn do_nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						      { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_MULTI_ATTACHMENT);
	AUTO(close_fd)
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", do_nothing,
				    COUNT_OF(do_nothing), &options);
	uint64_t offset = 0;
	struct multi_link link = { (uint32_t)program, .path = (uintptr_t) "/",
				   .offsets = (uintptr_t)&offset, .count = 1 };

	if (program < 0 || link_many(link) >= 0 || errno != EBADF)
		return false;
	link.pid = UINT32_MAX;
	return link_many(link) < 0 && errno == EINVAL;
}

/* The program runs on every CPU and for every thread of the process, whichever the event is on. */
static int link_one(int program, const char *path, uint64_t offset, uint64_t cookie, uint32_t pid)
{
	struct perf_event_attr attributes = { .type = (uint32_t)kernel_setting(UPROBE_PMU, 10, -1),
					      .size = sizeof(attributes),
					      .uprobe_path = (uintptr_t)path,
					      .probe_offset = offset };
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	AUTO(close_fd)
	int event = pid == ALL_PROCESSES
			    ? event_open(&attributes, ANY_THREAD, 0, -1)
			    : event_open(&attributes, proc_live_thread(pid), ANY_CPU, -1);

	return event < 0 ? -1 : bpf_link_create(program, event, BPF_PERF_EVENT, &options);
}

static bool keep(int link, descriptor_list *links)
{
	struct error no_memory;

	if (link < 0)
		return false;
	if (ARRAY_PUSH(&no_memory, links, link) == 0)
		return true;
	close(link);
	errno = ENOMEM;
	return false;
}

bool uprobe_link(int program, bool is_multi, int file, const struct uprobe_places *places,
		 uint32_t pid, descriptor_list *ret)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	if (is_multi)
		return keep(link_many((struct multi_link){
				    (uint32_t)program, .path = (uintptr_t)path,
				    .offsets = (uintptr_t)places->offsets.items,
				    .cookies = (uintptr_t)places->cookies.items,
				    .count = (uint32_t)places->offsets.count, .pid = pid }),
			    ret);
	for (size_t i = 0; i < places->offsets.count; i++) {
		if (!keep(link_one(program, path, places->offsets.items[i],
				   places->cookies.items[i], pid),
			  ret))
			return false;
	}
	return true;
}
