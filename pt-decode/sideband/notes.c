#include "pt-decode/sideband/notes.h"

static int take_note(struct error *err, struct threads *threads, const struct capture_note *note,
		     uint32_t snapshot)
{
	AUTO(free_memory) struct side_payload *payload = malloc(sizeof(*payload));
	bool is_stage = note->kind != NOTE_WAIT_OBJECT;
	struct side_event event = { .time = is_stage ? note->span_start : note->time,
				    .cpu = UNKNOWN_ID,
				    .kind = is_stage ? EVENT_STAGE : EVENT_WAIT_OBJECT };
	struct traced_thread *thread;
	uint32_t text;

	if (!payload)
		return error_memory(err);
	if (threads_get(err, threads, note->pid, note->tid, &thread) < 0 ||
	    intern_add(err, &threads->names, note->text, strnlen(note->text, sizeof(note->text)),
		       &text) < 0)
		return -1;
	*payload = (struct side_payload){
		.edge = { .kind = event.kind,
			  .detail = is_stage ? note->kind : 0,
			  .value_count = is_stage ? 4 : 0 },
		.values = { note->span_start, note->from, note->to, note->stage_tid },
		.snapshot = snapshot,
		.text = intern_key(&threads->names, text),
	};
	event.payload = TAKE(payload);
	return pending_sideband_add_event(err, threads->pending, thread, event);
}

int notes_take(struct error *err, struct threads *threads, struct capture_list notes,
	       uint32_t snapshot)
{
	for (struct capture_note note; capture_list_next(&notes, &note, sizeof(note));) {
		if (take_note(err, threads, &note, snapshot) < 0)
			return -1;
	}
	return 0;
}
