#include "pt-record/engines/valgrind/handled_faults.h"

#include "pt-record/engines/valgrind/stack_copies.h"

struct handled_fault {
	struct message message;
	struct buffer stack_copy;
	uint64_t trace_size; /* of the handler so far */
	bool is_held;
};

static struct capture_trigger trigger_of(const struct handled_fault *fault)
{
	const struct message *message = &fault->message;

	return (struct capture_trigger){ .cause = TRIGGER_FAULT,
					 .pid = message->pid,
					 .tid = message->tid,
					 .signal = message->fault.signal,
					 .time = message->time / MODEL_TICKS_PER_NS,
					 .address = message->fault.address };
}

static struct handled_fault *find(const struct handled_faults *faults, uint32_t tid)
{
	ARRAY_EACH(fault, &faults->open) {
		if (fault->message.tid == tid)
			return fault;
	}
	return NULL;
}

static int add(struct error *err, struct handled_faults *faults, const struct message *message,
	       struct span stack_copy)
{
	if (ARRAY_PUSH(err, &faults->open, (struct handled_fault){ .message = *message }) < 0)
		return -1;
	buffer_append(&ARRAY_LAST(&faults->open).stack_copy, stack_copy.data, stack_copy.size);
	return buffer_check(err, &ARRAY_LAST(&faults->open).stack_copy);
}

static void forget(struct handled_faults *faults, struct handled_fault *fault)
{
	buffer_free(&fault->stack_copy);
	ARRAY_REMOVE(&faults->open, (size_t)(fault - faults->open.items), 1);
}

static int hold(struct error *err, const struct engine_context *context,
		struct handled_fault *fault)
{
	fault->is_held = true;
	if (stack_copy_record(err, context, SAMPLE_HIT, &fault->message,
			      buffer_span(&fault->stack_copy)) < 0)
		return -1;
	return recorder_hold_fault(err, context->recorder, trigger_of(fault), UNKNOWN_ID);
}

/* Finds an open fault in any thread of the process. A crash handler may hand the report to another
 * thread, which then ends the process. */
static struct handled_fault *find_in_process(const struct handled_faults *faults, uint32_t pid)
{
	ARRAY_EACH(fault, &faults->open) {
		if (fault->message.pid == pid)
			return fault;
	}
	return NULL;
}

/* A fatal signal causes a snapshot of its own. If the handler was short, that one still holds the
 * fault. */
static int note_ending(struct error *err, struct handled_faults *faults,
		       const struct message *ending, struct span stack_copy)
{
	const struct engine_context *context = faults->context;
	struct handled_fault *fault = find_in_process(faults, ending->pid);
	bool is_killed = stack_copy.size;

	if (ending->tid == faults->retried.tid && ending->address == faults->retried.address)
		return recorder_keep_fault(err, context->recorder, faults->retried);
	if (!fault || (is_killed && !fault->is_held))
		return stack_copy_record(err, context, SAMPLE_HIT, ending, stack_copy);
	if (!fault->is_held && hold(err, context, fault) < 0)
		return -1;
	return recorder_keep_fault(err, context->recorder, trigger_of(fault));
}

int handled_faults_note(struct error *err, struct handled_faults *faults,
			const struct message *message, struct span payload)
{
	struct handled_fault *fault = find(faults, message->tid);

	if (!faults->context->rings_overwrite)
		return 0;
	if (message->type == MESSAGE_PROCESS_ENDING)
		return note_ending(err, faults, message, payload);
	if (!fault)
		return message->type == MESSAGE_FAULT ? add(err, faults, message, payload) : 0;
	switch (message->type) {
	case MESSAGE_TRACE:
		fault->trace_size += payload.size;
		return !fault->is_held && fault->trace_size > faults->context->info->ring_size / 2
			       ? hold(err, faults->context, fault)
			       : 0;
	case MESSAGE_FAULT_HANDLED:
		if (fault->is_held)
			faults->retried = trigger_of(fault);
		forget(faults, fault);
		return 0;
	case MESSAGE_THREAD_EXIT:
	case MESSAGE_EXEC:
		forget(faults, fault);
		return 0;
	default:
		return 0;
	}
}

void handled_faults_free(struct handled_faults *faults)
{
	ARRAY_EACH(fault, &faults->open)
		buffer_free(&fault->stack_copy);
	array_free(&faults->open);
}
