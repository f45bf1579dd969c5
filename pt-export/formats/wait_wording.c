#include "pt-export/formats/wait_wording.h"

#include "common/util/text.h"
#include "pt-export/timeline/system_code.h"

#define SEPARATOR " > "
#define MOST_FRAMES 32

void describe_thread(struct buffer *text, const struct labels *labels, const struct waker *thread,
		     uint32_t own_pid)
{
	bool is_foreign = thread->pid != own_pid && thread->pid != UNKNOWN_ID;

	if (thread->goroutine) {
		buffer_printf(text, "a goroutine");
		if (is_foreign)
			buffer_printf(text, " of process %d", (int)thread->pid);
		return;
	}
	buffer_printf(text, "%s %d",
		      is_foreign && thread->pid == thread->tid ? "process" : "thread",
		      (int)thread->tid);
	if (thread->name) {
		buffer_printf(text, " \"");
		escape_text(text, labels_text(labels, thread->name));
		buffer_printf(text, "\"");
	}
	if (is_foreign && thread->pid != thread->tid)
		buffer_printf(text, " of process %u", thread->pid);
}

void describe_object(struct buffer *text, const struct labels *labels, uint32_t object)
{
	buffer_printf(text, "%s", object ? " on " : "");
	escape_text(text, labels_text(labels, object));
}

const char *wait_source_name(uint32_t cause)
{
	static const char *const sources[] = {
		[WAIT_THREAD] = "a thread that is not known",
		[WAIT_TIMER] = "a timer",
		[WAIT_DISK] = "a disk",
		[WAIT_NETWORK] = "the network",
		[WAIT_INTERRUPT] = "an interrupt",
	};

	return cause < COUNT_OF(sources) ? sources[cause] : NULL;
}

bool describe_waker(struct buffer *text, const struct labels *labels, const struct waker *waker,
		    uint32_t own_pid)
{
	if (!wait_source_name(waker->cause))
		return false;
	buffer_printf(text, "woken by ");
	if (waker->cause == WAIT_THREAD && (waker->tid != UNKNOWN_ID || waker->goroutine))
		describe_thread(text, labels, waker, own_pid);
	else
		buffer_printf(text, "%s", wait_source_name(waker->cause));
	buffer_printf(text, "%s", waker->is_inferred ? " (inferred)" : "");
	return true;
}

void describe_path(struct buffer *text, const struct waiting_paths *paths, uint32_t path,
		   uint32_t first_name, size_t width)
{
	const struct call_path *nodes = paths->tree.by_id.items;
	const char *names[MOST_FRAMES];
	size_t count = 0, length = 0, own_count = 0;
	bool is_cut = false;

	for (; path; path = nodes[path].parent) {
		const char *name = labels_text(paths->classifier.labels, nodes[path].name);

		if (count && is_runtime_glue(paths->classifier.labels,
					     labels_get(paths->classifier.labels,
							paths->labels.items[path])))
			continue;
		length += strlen(name) + strlen(SEPARATOR);
		if (count == MOST_FRAMES || (count && length + strlen("...") > width)) {
			is_cut |= !is_start_up_frame(name);
		} else {
			names[count++] = name;
			own_count = is_start_up_frame(name) ? own_count : count;
		}
		if (nodes[path].name == first_name)
			break;
	}
	if (!is_cut && own_count)
		count = own_count;
	buffer_printf(text, "%s",
		      !count   ? "code that was not seen"
		      : is_cut ? "..." SEPARATOR
			       : "");
	while (count--) {
		escape_text(text, names[count]);
		buffer_printf(text, "%s", count ? SEPARATOR : "");
	}
}
