#include "pt-export/timeline/label_stacks.h"

void label_stacks_free(struct label_stacks *stacks)
{
	intern_free(&stacks->all);
	array_free(&stacks->draft);
}

struct label_stack label_stacks_get(const struct label_stacks *stacks, uint32_t id)
{
	if (!id)
		return (struct label_stack){ 0 };
	return (struct label_stack){ intern_key(&stacks->all, id),
				     stacks->all.keys.items[id - 1].size / sizeof(uint32_t) };
}

void label_stacks_push(struct label_stacks *stacks, uint32_t label)
{
	struct error ignored;

	if (!label || ARRAY_PUSH(&ignored, &stacks->draft, label) < 0)
		stacks->labels->failed = true;
}

void label_stacks_push_part(struct label_stacks *stacks, struct label_stack stack, size_t first,
			    size_t end)
{
	for (size_t i = first; i < end; i++)
		label_stacks_push(stacks, stack.labels[i]);
}

void label_stacks_push_special(struct label_stacks *stacks, enum label_kind kind, const char *name,
			       uint32_t flags)
{
	struct label label = { .kind = kind,
			       .flags = flags,
			       .name = labels_add_text(stacks->labels, name) };

	label_stacks_push(stacks, labels_add(stacks->labels, label));
}

uint32_t label_stacks_finish(struct label_stacks *stacks)
{
	size_t size = stacks->draft.count * sizeof(uint32_t);
	struct error ignored;
	uint32_t id = 0;

	stacks->draft.count = 0;
	if (!size || intern_add(&ignored, &stacks->all, stacks->draft.items, size, &id) >= 0)
		return id;
	stacks->labels->failed = true;
	return 0;
}

bool is_real_frame(const struct labels *labels, uint32_t label)
{
	return labels_get(labels, label)->kind == LABEL_FUNCTION &&
	       !(labels_get(labels, label)->flags & CALL_INLINED);
}

bool is_truncated(const struct labels *labels, struct label_stack stack)
{
	return stack.count && labels_get(labels, stack.labels[0])->kind == LABEL_TRUNCATED;
}

size_t user_frame_count(const struct labels *labels, struct label_stack stack)
{
	size_t count = 0;

	for (; count < stack.count; count++) {
		uint32_t kind = labels_get(labels, stack.labels[count])->kind;

		if (kind != LABEL_FUNCTION && kind != LABEL_TRUNCATED)
			break;
	}
	return count;
}

size_t common_frame_count(const struct labels *labels, struct label_stack a, struct label_stack b)
{
	size_t count = 0;

	while (count < a.count && count < b.count &&
	       is_same_frame(labels, a.labels[count], b.labels[count]))
		count++;
	return count;
}

size_t find_frame(const struct labels *labels, struct label_stack stack, size_t first,
		  uint32_t label)
{
	for (size_t i = first; i < stack.count; i++) {
		if (is_same_frame(labels, stack.labels[i], label))
			return i;
	}
	return NOT_IN_STACK;
}
