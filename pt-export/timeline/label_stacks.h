/* Sampled stacks as lists of labels, outermost first. Equal stacks share an id, and 0 is empty.
 *
 * A stack is user frames, real and inlined, and then any kernel frames under the slice that says
 * why the kernel was entered. One that was cut short begins with [truncated]. */
#pragma once

#include "pt-export/timeline/labels.h"

#define NOT_IN_STACK SIZE_MAX

/* Valid for as long as its label_stacks is. */
struct label_stack {
	const uint32_t *labels;
	size_t count;
};

/* Running out of memory sets labels.failed, which stays set. */
struct label_stacks {
	struct labels *labels;
	struct intern all;
	ARRAY(uint32_t) draft; /* the stack that is being put together */
};

static inline struct label_stacks label_stacks_init(struct labels *labels)
{
	return (struct label_stacks){ .labels = labels };
}

void label_stacks_free(struct label_stacks *stacks);
struct label_stack label_stacks_get(const struct label_stacks *stacks, uint32_t id);

void label_stacks_push(struct label_stacks *stacks, uint32_t label);
/* Pushes the labels from index `first` up to `end`. */
void label_stacks_push_part(struct label_stacks *stacks, struct label_stack stack, size_t first,
			    size_t end);
void label_stacks_push_special(struct label_stacks *stacks, enum label_kind kind, const char *name,
			       uint32_t flags);
/* Gives the draft's id, and starts a new one. */
uint32_t label_stacks_finish(struct label_stacks *stacks);

/* Whether two labels stand for the same function or state, whatever their lines and flags. */
static inline bool is_same_frame(const struct labels *labels, uint32_t a, uint32_t b)
{
	const struct label *left = labels_get(labels, a), *right = labels_get(labels, b);

	return left->name == right->name && left->kind == right->kind &&
	       left->object == right->object && left->detail == right->detail &&
	       !((left->flags ^ right->flags) & (CALL_INLINED | CALL_BLOCKED | CALL_PREEMPTED));
}

static inline uint32_t innermost_frame(struct label_stack stack)
{
	return stack.count ? stack.labels[stack.count - 1] : 0;
}

/* A function that was not inlined. */
bool is_real_frame(const struct labels *labels, uint32_t label);
bool is_truncated(const struct labels *labels, struct label_stack stack);

/* How many labels of the stack come before the kernel's. */
size_t user_frame_count(const struct labels *labels, struct label_stack stack);
size_t common_frame_count(const struct labels *labels, struct label_stack a, struct label_stack b);
/* The index of the frame's first occurrence from `first` on, or NOT_IN_STACK. */
size_t find_frame(const struct labels *labels, struct label_stack stack, size_t first,
		  uint32_t label);
