#include "pt-record/perf/event.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "pt-record/system/kernel_settings.h"
#include "pt-record/system/proc.h"

struct perf_event_attr event_attributes(uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){ .type = type,
					 .size = sizeof(struct perf_event_attr),
					 .config = config,
					 .sample_period = 1,
					 .sample_type = SIDEBAND_SAMPLE_TYPE,
					 .read_format = PERF_FORMAT_LOST,
					 .disabled = 1,
					 .exclude_kernel = 1,
					 .exclude_hv = 1,
					 .sample_id_all = 1 };
}

/* The field follows aux_sample_size, and has no name in older headers. */
void event_set_aux_action(struct perf_event_attr *attributes, enum aux_action action)
{
	uint32_t field = action;

	memcpy((uint8_t *)attributes + offsetof(struct perf_event_attr, aux_sample_size) +
		       sizeof(field),
	       &field, sizeof(field));
}

static int open_with_flags(struct perf_event_attr *attributes, int subject, uint32_t cpu,
			   int leader, unsigned long flags)
{
	for (;;) {
		int fd = (int)syscall(SYS_perf_event_open, attributes, subject, (int)cpu, leader,
				      flags | PERF_FLAG_FD_CLOEXEC);

		if (fd >= 0 || errno != EINVAL)
			return fd;
		if (attributes->read_format) /* before Linux 6.0 */
			attributes->read_format = 0;
		else if (attributes->remove_on_exec) /* before 5.13 */
			attributes->remove_on_exec = 0;
		else
			return -1;
	}
}

int event_open(struct perf_event_attr *attributes, uint32_t tid, uint32_t cpu, int leader)
{
	return open_with_flags(attributes, (int)tid, cpu, leader, 0);
}

int event_open_in_cgroup(struct perf_event_attr *attributes, int cgroup, uint32_t cpu, int leader)
{
	return open_with_flags(attributes, cgroup, cpu, leader, PERF_FLAG_PID_CGROUP);
}

static int explain_denial(struct error *err, const struct perf_event_attr *attributes, uint32_t tid)
{
	int64_t level = kernel_setting(PARANOID_SETTING, 10, 2);
	int needed = attributes->exclude_kernel ? 2 : 1;
	uint32_t owner = tid ? proc_owner(tid) : UNKNOWN_ID;
	bool is_privileged = process_has_capability(CAP_SYS_ADMIN) ||
			     (level <= 2 && process_has_capability(CAP_PERFMON));

	if (level > needed && !is_privileged)
		return error_set(
			err,
			"kernel.perf_event_paranoid is %" PRId64
			", which forbids tracing%s; run as root, or: sudo sysctl kernel.perf_event_paranoid=%d",
			level, level <= 2 ? " the kernel" : "", needed);
	if (owner != UNKNOWN_ID && owner != getuid() && !is_privileged)
		return error_set(err,
				 "process %u belongs to another user; run as that user, or as root",
				 tid);
	return error_set(
		err,
		"tracing is not permitted: the process is set-id or not dumpable, or a security policy forbids perf_event_open; run as root, and in a container add CAP_PERFMON");
}

int event_refused(struct error *err, const struct perf_event_attr *attributes, uint32_t tid)
{
	switch (errno) {
	case EACCES:
	case EPERM:
		return explain_denial(err, attributes, tid);
	case EBUSY:
		return error_set(
			err,
			"Intel PT is in use, and it serves one user at a time; end the other pt-record, perf, magic-trace or gdb (or whatever uses LBR)");
	case ESRCH:
		return error_set(err, "process %u has ended", tid);
	case EMFILE:
	case ENFILE:
		return error_set(
			err,
			"each thread takes several descriptors for each CPU, and there are too few; raise the hard limit, ulimit -Hn");
	case ENOSYS:
		return error_set(err, "this kernel has no perf events; use --engine software");
	default:
		return error_errno(err,
				   "the kernel refused a perf event of type %u with config %#llx",
				   attributes->type, attributes->config);
	}
}

int event_control(struct error *err, int fd, unsigned long request)
{
	if (ioctl(fd, request, 0) < 0 && errno != ENODEV)
		return error_errno(err, "the kernel would not %s a perf event",
				   request == PERF_EVENT_IOC_DISABLE ? "stop" : "start");
	return 0;
}

uint64_t event_lost_records(int fd)
{
	uint64_t count_and_lost[2];

	return read(fd, count_and_lost, sizeof(count_and_lost)) == sizeof(count_and_lost)
		       ? count_and_lost[1]
		       : 0;
}

struct sample_head event_read_sample(struct cursor *record)
{
	struct sample_head head;

	cursor_take(record, sizeof(struct perf_event_header));
	cursor_u64(record); /* the identifier */
	head.address = cursor_u64(record);
	head.pid = cursor_u32(record);
	head.tid = cursor_u32(record);
	head.time = cursor_u64(record);
	head.cpu = (uint32_t)cursor_u64(record);
	return head;
}
