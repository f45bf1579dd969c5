/* Filters that go by a call's name, object or depth. */
#include "common/util/notice.h"
#include "pt-export/filters/copier.h"
#include "pt-export/timeline/name_set.h"

/* Renames the labels in place, so the timeline need not be copied. */
int filter_syscall_names(struct error *err, const struct filter_options *filters,
			 struct timeline **timeline)
{
	AUTO(buffer_free) struct buffer name = { 0 };
	struct labels *labels = (*timeline)->labels;

	ARRAY_EACH(label, &labels->by_id) {
		if (!filters->names_syscalls || label->kind != LABEL_SYSCALL || !label->detail)
			continue;
		name.size = 0;
		buffer_printf(&name, "[%s]", labels_text(labels, label->detail));
		label->name = labels_add_text(labels, buffer_text(&name));
	}
	return buffer_check(err, &name);
}

static void visit_only(struct copier *copier, enum replay_step step, void *state)
{
	const struct call *call = copier->replay.call;

	copier_pass(copier, step,
		    step != REPLAY_ENTER || call[-1].note || name_set_has(state, call->name));
}

int filter_only(struct error *err, const struct filter_options *filters, struct timeline **timeline)
{
	AUTO(array_free) name_set names = { 0 };

	ARRAY_EACH(pattern, &filters->only)
		if (name_set_require(err, &names, (*timeline)->labels, *pattern) < 0)
			return -1;
	return filters->only.count ? copier_run(err, timeline, visit_only, &names) : 0;
}

struct hiding {
	name_set names, objects;
	uint64_t depth, depth_limit;
};

static void hiding_free(struct hiding *hiding)
{
	array_free(&hiding->names);
	array_free(&hiding->objects);
}

static void visit_hidden(struct copier *copier, enum replay_step step, void *state)
{
	struct hiding *hiding = state;
	const struct call *call = copier->replay.call;
	bool keep = true;

	if (step == REPLAY_ENTER) {
		const struct label *label = labels_get(copier->copy->labels, call->label);

		keep = hiding->depth < hiding->depth_limit &&
		       !name_set_has(&hiding->names, call->name) &&
		       !name_set_has(&hiding->objects, label->object);
		hiding->depth += keep;
	} else if (step == REPLAY_LEAVE) {
		hiding->depth -= call->note;
	}
	copier_pass(copier, step, keep);
}

static int add_patterns(struct error *err, typeof(name_set_add_objects) *add, name_set *set,
			const struct labels *labels, const string_list *patterns)
{
	ARRAY_EACH(pattern, patterns) {
		int found = add(err, set, labels, *pattern);

		if (found < 0)
			return -1;
		if (!found)
			notice("nothing to hide: the trace has no '%s'", *pattern);
	}
	return 0;
}

int filter_hidden(struct error *err, const struct filter_options *filters,
		  struct timeline **timeline)
{
	AUTO(hiding_free)
	struct hiding hiding = { .depth_limit = filters->depth };
	const struct labels *labels = (*timeline)->labels;

	if (!filters->hidden.count && !filters->hidden_objects.count && filters->depth == NO_LIMIT)
		return 0;
	if (add_patterns(err, name_set_add_functions, &hiding.names, labels, &filters->hidden) <
		    0 ||
	    add_patterns(err, name_set_add_objects, &hiding.objects, labels,
			 &filters->hidden_objects) < 0)
		return -1;
	return copier_run(err, timeline, visit_hidden, &hiding);
}
