/* --only-jit keeps a language's own functions. So as not to hide a cause, it also keeps two things
 * below the innermost of them: the first native function, and any function that gives the time its
 * kind (timeline/time_kinds.h). */
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/system_code.h"
#include "pt-export/timeline/time_kinds.h"

enum frame_role {
	ROLE_UNKNOWN,
	ROLE_SCRIPTED,
	ROLE_GLUE,
	ROLE_NATIVE,
	ROLE_OUTSIDE, /* not a function */
	ROLE_SPAN, /* the frame of a span that is not a call, or of one of its stages */
};

struct open_frame {
	struct stack_kind kind;
	bool is_under_script; /* it is, or is below, a function of the language */
	bool has_native; /* a native function was kept since the last scripted one */
};

struct jit_filter {
	struct classifier classifier;
	ARRAY(uint8_t) roles; /* by label */
	ARRAY(uint64_t) calls_back; /* a bit by call number: the language's code runs below it */
	ARRAY(struct open_frame) open; /* by depth, from 1 */
};

static void jit_filter_free(struct jit_filter *filter)
{
	classifier_free(&filter->classifier);
	array_free(&filter->roles);
	array_free(&filter->calls_back);
	array_free(&filter->open);
}

static enum frame_role role_of(struct jit_filter *filter, uint32_t id)
{
	const struct labels *labels = filter->classifier.labels;
	const struct label *label = labels_get(labels, id);

	if (!filter->roles.items[id])
		filter->roles.items[id] =
			label->kind != LABEL_FUNCTION	  ? ROLE_OUTSIDE
			: !label->object		  ? ROLE_SPAN
			: is_scripted_code(labels, label) ? ROLE_SCRIPTED
			: is_runtime_glue(labels, label) || is_kernel_code(labels, label) ||
					is_start_up_frame(labels_text(labels, label->name))
				? ROLE_GLUE
				: ROLE_NATIVE;
	return filter->roles.items[id];
}

/* Fills in `calls_back`. Returns 1 if the timeline has any scripted code, 0 if not, or -1. */
static int find_callbacks(struct error *err, struct jit_filter *filter, struct timeline *timeline)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	bool found = false;
	int step;

	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		struct call *call = replay.call;

		if (step != REPLAY_LEAVE)
			continue;
		if (ARRAY_EXTEND(err, &filter->calls_back, call->number / 64 + 1) < 0)
			return -1;
		ARRAY_ITEMS(&filter->calls_back)
		[call->number / 64] |= call->note << call->number % 64;
		call[-1].note |= call->note || role_of(filter, call->label) == ROLE_SCRIPTED;
		found |= call[-1].note;
	}
	return step < 0 ? -1 : found;
}

static bool keeps(struct copier *copier, struct jit_filter *filter)
{
	const struct call *call = copier->replay.call;
	size_t depth = replay_depth(&copier->replay) + 1;
	enum frame_role role = role_of(filter, call->label);

	if (role == ROLE_SPAN && !copier->replay.track->span)
		role = ROLE_NATIVE;

	if (ARRAY_EXTEND(copier->err, &filter->open, depth + 1) < 0) {
		copier->failed = true;
		return false;
	}

	struct open_frame *frame = &filter->open.items[depth];

	*frame = frame[-1];
	copier->failed |=
		stack_kind_extend(copier->err, &filter->classifier, &frame->kind, call->label) < 0;
	if (role == ROLE_SCRIPTED || role == ROLE_SPAN)
		*frame = (struct open_frame){ frame->kind, .is_under_script = true };
	if (role != ROLE_NATIVE)
		return role != ROLE_GLUE && frame->is_under_script;
	if (!frame->is_under_script ||
	    filter->calls_back.items[call->number / 64] >> call->number % 64 & 1 ||
	    (frame->has_native && !frame->kind.is_at_place))
		return false;
	frame->has_native = true;
	return true;
}

static void visit(struct copier *copier, enum replay_step step, void *state)
{
	copier_pass(copier, step, step != REPLAY_ENTER || keeps(copier, state));
}

int filter_only_jit(struct error *err, const struct filter_options *filters,
		    struct timeline **timeline)
{
	AUTO(jit_filter_free)
	struct jit_filter filter = { .classifier = classifier_init((*timeline)->labels) };

	if (!filters->only_jit)
		return 0;
	if (ARRAY_EXTEND(err, &filter.roles, labels_limit((*timeline)->labels)) < 0)
		return -1;

	int found = find_callbacks(err, &filter, *timeline);

	if (found)
		return found < 0 ? -1 : copier_run(err, timeline, visit, &filter);
	return error_set(err,
			 "--only-jit leaves nothing: the trace has no named JIT code. Have the "
			 "runtime write a perf map, as python -X perf and node "
			 "--perf-basic-prof do");
}
