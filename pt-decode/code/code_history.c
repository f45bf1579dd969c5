#include "pt-decode/code/code_history.h"

#include <ctype.h>

#include "common/elf/kallsyms.h"
#include "common/jit/perf_map.h"
#include "common/ptrec/local_files.h"
#include "common/util/notice.h"
#include "pt-decode/code/added_code.h"

#define LARGEST_MERGED_COPY (64 * KIB)

void code_history_deinit(struct code_history *history)
{
	processes_deinit(&history->processes);
	image_store_deinit(&history->images);
	map_free(&history->patched_addresses);
}

static struct span text_span(const char *text)
{
	return (struct span){ (const uint8_t *)text, strlen(text) };
}

static int add_code(struct error *err, struct code_history *history, struct process *process,
		    uint64_t time, uint64_t address, struct blob code)
{
	bool is_kernel = process->pid == UNKNOWN_ID;
	struct code_image *image;

	if (image_store_add_code(err, &history->images, is_kernel ? IMAGE_KERNEL : IMAGE_JIT,
				 is_kernel ? "[kernel]" : "[jit]", code, &image) < 0)
		return -1;
	return process_map_code(err, &history->processes, process, image, address, time);
}

int code_history_take_memory(struct error *err, struct code_history *history,
			     const struct capture_memory *memory)
{
	AUTO(buffer_free) struct buffer code = { 0 };
	struct process *process;

	if (processes_get(err, &history->processes, memory->pid, &process) < 0)
		return -1;
	/* A copy of memory has only a rough time. Dating it at 0 lets the code of a jitdump, whose
	 * times are exact, replace it. */
	uint64_t time = process->has_dumped_code ? 0 : memory->time;

	if (!time || memory->code.size > LARGEST_MERGED_COPY)
		return add_code(err, history, process, time, memory->address, memory->code);
	if (blob_append(err, memory->code, &code) < 0)
		return -1;
	if (added_code_merge(process, time, memory->address, buffer_span(&code)))
		return 0;
	return add_code(err, history, process, time, memory->address,
			blob_plain(buffer_span(&code)));
}

/* A time of 0 means that the time is unknown. */
static struct name_arrival arrival_at(uint64_t time)
{
	return time ? (struct name_arrival){ time, time } : ARRIVAL_UNKNOWN;
}

/* A perf map has no times, so all that is known of a line is that it was written between two
 * readings of the file. The software engine's times are exact, as it reads the file just before any
 * new code runs. */
static struct name_arrival arrival_of_piece(const struct code_history *history,
					    struct process *process, uint64_t time)
{
	struct name_arrival *piece = &process->perf_map_piece;

	if (!time || history->settings->quirks.saves_jit_code)
		return arrival_at(time);
	if (time > piece->latest)
		*piece = (struct name_arrival){ piece->latest, time };
	return *piece;
}

static int read_perf_map(struct error *err, struct process *process, struct cursor *text,
			 struct name_arrival arrival)
{
	struct perf_map_entry entry;
	size_t bad_lines = 0;

	while (perf_map_next(text, &entry, &bad_lines)) {
		if (code_names_add(err, &process->names, entry.start, entry.size, arrival,
				   entry.name) < 0)
			return -1;
	}
	if (bad_lines)
		notice("the perf map of process %u has %zu line%s not of the form START SIZE NAME; left out",
		       process->pid, bad_lines, bad_lines == 1 ? "" : "s");
	return 0;
}

static int read_kallsyms(struct error *err, struct process *process, struct cursor *text)
{
	struct kallsyms_entry entry;

	while (kallsyms_next(text, &entry)) {
		if (entry.address && strchr("tw", tolower(entry.type)) &&
		    code_names_add(err, &process->names, entry.address, 0, ARRIVAL_UNKNOWN,
				   entry.name) < 0)
			return -1;
	}
	code_names_fill_sizes(&process->names);
	return 0;
}

/* Converts a jitdump's timestamp to trace time. Returns 0 if the two clocks cannot be related. */
static uint64_t jitdump_time(const struct code_history *history, const struct jitdump *dump,
			     uint64_t stamp)
{
	const struct capture_info *info = &history->settings->info;

	if (dump->uses_tsc)
		return tsc_to_ns(&info->tsc, stamp);
	if (history->anchor_monotonic)
		return stamp - history->anchor_monotonic + history->anchor_time;
	return info->anchor_monotonic ? stamp - info->anchor_monotonic + info->anchor_time : 0;
}

static int add_dumped_code(struct error *err, struct code_history *history, struct process *process,
			   struct jitdump_code *code, uint64_t time)
{
	struct space *space;
	uint64_t until;

	if (code->moved_from) {
		if (process_space_at(err, &history->processes, process, time ?: UINT64_MAX, &space,
				     &until) < 0)
			return -1;
		const struct mapping *old = space_find(space, code->moved_from);

		code->name = code_names_at(&process->names, code->moved_from);
		if (old && old->image->kind == IMAGE_JIT) {
			struct cursor bytes =
				cursor_within(old->image->bytes,
					      code->moved_from - old->image->address, code->size);

			code->code = cursor_rest(&bytes);
		}
	}
	if (code->name && code_names_add(err, &process->names, code->address, code->size,
					 arrival_at(time), text_span(code->name)) < 0)
		return -1;
	if (history->settings->quirks.saves_jit_code || !code->code.size)
		return 0;
	process->has_dumped_code = true;
	return add_code(err, history, process, time, code->address, blob_plain(code->code));
}

static int read_jitdump(struct error *err, struct code_history *history, struct process *process,
			struct cursor *bytes, uint64_t read_time)
{
	bool was_malformed = process->jitdump.malformed;
	struct jitdump_code code;

	while (jitdump_next(&process->jitdump, bytes, &code)) {
		uint64_t time = history->settings->quirks.has_foreign_jitdump_clock
					? read_time
					: jitdump_time(history, &process->jitdump, code.time);

		if (add_dumped_code(err, history, process, &code, time) < 0)
			return -1;
	}
	if (!process->jitdump.malformed)
		return 0;
	if (!was_malformed)
		notice("the jitdump of process %u is malformed; the code before the fault is used",
		       process->pid);
	cursor_rest(bytes);
	return 0;
}

static int read_unread(struct error *err, struct code_history *history, struct process *process,
		       unsigned kind, uint64_t time)
{
	struct buffer *unread = &process->unread[kind];
	struct cursor bytes = cursor_over(buffer_span(unread));
	int result;

	if (kind == ATTACHMENT_PERF_MAP)
		result = read_perf_map(err, process, &bytes,
				       arrival_of_piece(history, process, time));
	else if (kind == ATTACHMENT_JITDUMP)
		result = read_jitdump(err, history, process, &bytes, time);
	else
		result = read_kallsyms(err, process, &bytes);
	buffer_drop_front(unread, unread->size - cursor_left(&bytes));
	if (!unread->size || unread->size > CHUNK_SIZE_LIMIT)
		buffer_free(unread);
	return result;
}

static int take_anchor(struct error *err, struct code_history *history,
		       const struct capture_attachment *anchor)
{
	AUTO(buffer_free) struct buffer bytes = { 0 };

	if (blob_append(err, anchor->data, &bytes) < 0)
		return -1;

	struct cursor monotonic = cursor_over(buffer_span(&bytes));

	history->anchor_time = anchor->time;
	history->anchor_monotonic = cursor_u64(&monotonic);
	return 0;
}

int code_history_take_attachment(struct error *err, struct code_history *history,
				 const struct capture_attachment *attachment)
{
	struct process *process;

	if (attachment->kind == ATTACHMENT_ANCHOR)
		return take_anchor(err, history, attachment);
	if (attachment->kind < ATTACHMENT_PERF_MAP || attachment->kind > ATTACHMENT_KALLSYMS)
		return 0;
	if (processes_get(err, &history->processes,
			  attachment->kind == ATTACHMENT_KALLSYMS ? UNKNOWN_ID : attachment->pid,
			  &process) < 0 ||
	    blob_append(err, attachment->data, &process->unread[attachment->kind]) < 0)
		return -1;
	return read_unread(err, history, process, attachment->kind, attachment->time);
}

static int read_local_files(struct error *err, struct code_history *history,
			    struct process *process, const struct sideband_record *record)
{
	AUTO(buffer_free) struct buffer contents = { 0 };
	unsigned kind = local_jit_file_read(record, history->images.symfs,
					    process->local_files_read, &contents);

	if (!kind)
		return 0;
	process->local_files_read |= 1u << kind;
	buffer_free(&process->unread[kind]);
	process->unread[kind] = contents;
	contents = (struct buffer){ 0 };
	return read_unread(err, history, process, kind, 0);
}

static int take_mapping(struct error *err, struct code_history *history, struct process *process,
			const struct sideband_record *record)
{
	struct change change = { .kind = CHANGE_UNMAP_FILES };

	change.mapping = (struct mapping){ .start = record->mmap.start,
					   .end = record->mmap.start + record->mmap.size,
					   .offset = record->mmap.offset,
					   .time = record->time };
	/* The kernel patches its text, so its files on disk are not the code that ran. */
	if (!sideband_maps_code(record) || process->pid == UNKNOWN_ID ||
	    change.mapping.end < change.mapping.start)
		return 0;
	if (history->reads_local_files && read_local_files(err, history, process, record) < 0)
		return -1;
	/* A perf.data has no copies of memory to compare with the file. But a program is never
	 * unloaded, so anonymous memory that replaces its text is taken to hold the same code. */
	if (history->reads_local_files && !mapping_path_is_image(record->mmap.path) &&
	    change.mapping.start >= process->program.start &&
	    change.mapping.end <= process->program.end)
		return 0;
	/* The recorder embeds a memfd that holds an ELF file. */
	if (mapping_path_is_image(record->mmap.path) ||
	    image_store_has_path(&history->images, record->mmap.path)) {
		change.kind = CHANGE_MAP;
		if (image_store_resolve(err, &history->images, record, &change.mapping.image) < 0)
			return -1;
	}
	return process_change(err, &history->processes, process, change);
}

/* The copy of the kernel's text may date from after the poke, so the old bytes are added as a patch
 * too, at time 0. */
static int take_poke(struct error *err, struct code_history *history,
		     const struct sideband_record *record)
{
	uint64_t address = record->poke.address;
	struct process *kernel;

	if (processes_get(err, &history->processes, UNKNOWN_ID, &kernel) < 0)
		return -1;
	if (!record->poke.new_bytes.size)
		return 0;
	if (!record->poke.old_bytes.size)
		return add_code(err, history, kernel, record->time, address,
				blob_plain(record->poke.new_bytes));
	if (!map_get(&history->patched_addresses, address) &&
	    (map_put(err, &history->patched_addresses, address, 1) < 0 ||
	     process_patch(err, &history->processes, kernel, 0, address, record->poke.old_bytes) <
		     0))
		return -1;
	return process_patch(err, &history->processes, kernel, record->time, address,
			     record->poke.new_bytes);
}

int code_history_take_record(struct error *err, struct code_history *history,
			     const struct sideband_record *record)
{
	struct change change = { .mapping.time = record->time };
	struct process *process;

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return processes_get(err, &history->processes, record->pid, &process) < 0
			       ? -1
			       : take_mapping(err, history, process, record);
	case PERF_RECORD_TEXT_POKE:
		return take_poke(err, history, record);
	case PERF_RECORD_KSYMBOL:
		if (record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
			return 0;
		if (processes_get(err, &history->processes, UNKNOWN_ID, &process) < 0)
			return -1;
		return code_names_add(err, &process->names, record->ksymbol.address,
				      record->ksymbol.size,
				      (struct name_arrival){ record->time, record->time },
				      text_span(record->ksymbol.name));
	case PERF_RECORD_COMM:
		if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
			return 0;
		change.kind = CHANGE_EXEC;
		break;
	case PERF_RECORD_FORK:
		/* perf marks the forks that it makes up for running processes: they copy
		 * nothing. */
		if (record->pid == record->parent.pid ||
		    (record->misc & PERF_RECORD_MISC_FORK_EXEC))
			return 0;
		change.kind = CHANGE_FORK;
		if (processes_get(err, &history->processes, record->parent.pid, &change.parent) < 0)
			return -1;
		break;
	default:
		return 0;
	}
	if (processes_get(err, &history->processes, record->pid, &process) < 0)
		return -1;
	return process_change(err, &history->processes, process, change);
}
