#include "pt-decode/pt/flow/checkpoint.h"

#include "common/util/checksum.h"

#define CHECKPOINT_LIMIT 4096

void checkpoints_clear(struct known_code *code)
{
	ARRAY_EACH(checkpoint, &code->checkpoints) {
		array_free(&(*checkpoint)->returns);
		free(*checkpoint);
	}
	array_free(&code->checkpoints);
	map_free(&code->checkpoint_by_tsc);
}

/* Only with one context is it certain that newer sideband cannot change how the earlier trace
 * decodes. */
static bool may_use_checkpoints(const struct flow *flow)
{
	return flow->has_one_context && !flow->settings->options.counts;
}

static uint64_t segment_key(const struct flow *flow)
{
	return flow->cursor.tokens.timestamps.tsc[0];
}

static uint32_t checksum_of(const struct flow *flow, size_t size)
{
	return checksum_bytes(0, (struct span){ flow->segment.bytes.data, size });
}

static uint32_t id_of(const struct space *space)
{
	return space ? space->id : 0;
}

static struct checkpoint *add_checkpoint(struct flow *flow)
{
	struct known_code *code = flow->code;
	struct checkpoint *checkpoint =
		(struct checkpoint *)map_get(&code->checkpoint_by_tsc, segment_key(flow));

	if (checkpoint)
		return checkpoint;
	if (code->checkpoints.count == CHECKPOINT_LIMIT)
		checkpoints_clear(code);
	AUTO(free_memory) struct checkpoint *added = calloc(1, sizeof(*added));

	if (!code_view_check(&flow->view,
			     added ? ARRAY_PUSH(flow->view.err, &code->checkpoints, added)
				   : error_memory(flow->view.err)))
		return NULL;
	checkpoint = TAKE(added);
	return code_view_check(&flow->view, map_put(flow->view.err, &code->checkpoint_by_tsc,
						    segment_key(flow), (uintptr_t)checkpoint))
		       ? checkpoint
		       : NULL;
}

void checkpoint_save(struct flow *flow)
{
	const struct decode_cursor *cursor = &flow->cursor;
	const struct tokens *tokens = &cursor->tokens;

	/* A deferred TIP has changed the order of the tokens. */
	if (flow->segment.size < flow->segment.bytes.size || !may_use_checkpoints(flow) ||
	    flow->state != FLOW_ON || flow->first_deferral != SIZE_MAX ||
	    tokens->list.count - cursor->next_token !=
		    tokens->async_events.count - cursor->next_async)
		return;
	struct checkpoint *checkpoint = add_checkpoint(flow);

	if (!checkpoint ||
	    !code_view_check(&flow->view, ARRAY_RESERVE(flow->view.err, &checkpoint->returns,
							cursor->returns.count)))
		return;
	*checkpoint = (struct checkpoint){
		.size = flow->segment.size,
		.checksum = checksum_of(flow, flow->segment.size),
		.user_space = id_of(flow->context->user),
		.kernel_space = id_of(flow->context->kernel),
		.was_fresh = flow->was_fresh,
		.first_unreported_ratio = flow->first_unreported_ratio,
		.next_token = cursor->next_token,
		.next_target = cursor->next_target,
		.next_async = cursor->next_async,
		.event_count = flow->skipped_events + cursor->events.count,
		.address = cursor->address,
		.returns = checkpoint->returns,
		.mode = flow->view.mode,
		.last_gap = flow->gap.edge.detail,
		.is_fresh = flow->is_fresh,
		.unreported_ratio = flow->unreported_ratio,
	};
	checkpoint->returns.count = cursor->returns.count;
	memcpy(checkpoint->returns.items, cursor->returns.items,
	       cursor->returns.count * sizeof(uint32_t));
}

static bool holds_for(const struct checkpoint *checkpoint, const struct flow *flow)
{
	return checkpoint->size <= min_u64(flow->skippable_size, flow->segment.size) &&
	       checkpoint->next_token < flow->cursor.tokens.list.count &&
	       checkpoint->user_space == id_of(flow->context->user) &&
	       checkpoint->kernel_space == id_of(flow->context->kernel) &&
	       checkpoint->was_fresh == flow->was_fresh &&
	       checkpoint->first_unreported_ratio == flow->first_unreported_ratio &&
	       checkpoint->checksum == checksum_of(flow, checkpoint->size);
}

void checkpoint_restore(struct flow *flow)
{
	const struct checkpoint *checkpoint = (const struct checkpoint *)map_get(
		&flow->code->checkpoint_by_tsc, segment_key(flow));
	struct decode_cursor *cursor = &flow->cursor;

	flow->was_fresh = flow->is_fresh;
	flow->first_unreported_ratio = flow->unreported_ratio;
	flow->skipped_events = 0;
	if (!checkpoint || !checkpoint->size || !may_use_checkpoints(flow) ||
	    !holds_for(checkpoint, flow) ||
	    !code_view_check(&flow->view, ARRAY_RESERVE(flow->view.err, &cursor->returns,
							checkpoint->returns.count)))
		return;
	code_view_set(&flow->view, flow->view.user, flow->view.kernel, checkpoint->mode);
	cursor->next_token = checkpoint->next_token;
	cursor->next_target = checkpoint->next_target;
	cursor->next_async = checkpoint->next_async;
	cursor->address = checkpoint->address;
	cursor->returns.count = checkpoint->returns.count;
	memcpy(cursor->returns.items, checkpoint->returns.items,
	       cursor->returns.count * sizeof(uint32_t));
	flow->state = FLOW_ON;
	flow->next_mode = checkpoint->mode;
	flow->gap.edge.detail = checkpoint->last_gap;
	flow->is_fresh = checkpoint->is_fresh;
	flow->unreported_ratio = checkpoint->unreported_ratio;
	flow->skipped_events = checkpoint->event_count;
}
