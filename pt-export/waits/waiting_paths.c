#include "pt-export/waits/waiting_paths.h"

#include "pt-export/timeline/system_code.h"

_Static_assert(sizeof(struct waiting_path) == sizeof(((struct call *)0)->note),
	       "it must fit a note");

void waiting_paths_free(struct waiting_paths *paths)
{
	classifier_free(&paths->classifier);
	path_tree_free(&paths->tree);
	array_free(&paths->labels);
}

int waiting_path_extend(struct error *err, struct waiting_paths *paths, struct waiting_path *path,
			uint32_t label)
{
	if (stack_kind_extend(err, &paths->classifier, &path->kind, label) < 0)
		return -1;
	if (path->kind.is_below_place)
		return 0;
	if (path_tree_child(err, &paths->tree, path->path,
			    labels_get(paths->classifier.labels, label)->name, &path->path) < 0 ||
	    ARRAY_EXTEND(err, &paths->labels, paths->tree.by_id.count) < 0)
		return -1;
	paths->labels.items[path->path] = paths->labels.items[path->path] ?: label;
	return 0;
}

int waiting_path_of(struct error *err, struct waiting_paths *paths, const struct replay *replay,
		    struct call *call, struct waiting_path *ret)
{
	struct call *known = call;

	while (known != replay->stack.items && !known->note)
		known--;
	memcpy(ret, &known->note, sizeof(*ret));
	while (known++ != call) {
		if (waiting_path_extend(err, paths, ret, known->label) < 0)
			return -1;
		ret->is_sampled |= !is_one_call(known->flags);
		ret->is_known = true;
		memcpy(&known->note, ret, sizeof(*ret));
	}
	return 0;
}

uint32_t waiting_path_inner_frames(const struct replay *replay, const struct call *call)
{
	uint32_t hash = 0;

	for (struct waiting_path path; call != replay->stack.items; call--) {
		memcpy(&path, &call->note, sizeof(path));
		if (!path.kind.is_below_place)
			break;
		hash = hash * 31 + call->name;
	}
	return hash;
}

int waiting_path_of_stack(struct error *err, struct waiting_paths *paths,
			  const struct label_stacks *stacks, uint32_t stack, bool is_parked,
			  struct waiting_path *ret)
{
	struct label_stack frames = label_stacks_get(stacks, stack);

	*ret = (struct waiting_path){ .is_sampled = true };
	for (size_t i = 0; i < frames.count; i++) {
		if (waiting_path_extend(err, paths, ret, frames.labels[i]) < 0)
			return -1;
	}
	if (is_parked) {
		ret->kind.own = ret->kind.waiting ?: TIME_PARKED;
		ret->path = waiting_path_trim(paths, ret->path);
	}
	return 0;
}

bool waiting_path_is_system(const struct waiting_paths *paths, uint32_t path)
{
	const struct labels *labels = paths->classifier.labels;
	const struct label *label = path ? labels_get(labels, paths->labels.items[path]) : NULL;

	return label && label->kind == LABEL_FUNCTION && is_system_code(labels, label) &&
	       !is_start_up_frame(labels_text(labels, label->name));
}

bool waiting_paths_end_alike(const struct waiting_paths *paths, uint32_t a, uint32_t b,
			     int own_frames)
{
	const struct call_path *by_id = paths->tree.by_id.items;

	for (uint32_t end = a; a != b && own_frames; a = by_id[a].parent, b = by_id[b].parent) {
		if (!a || !b || by_id[a].name != by_id[b].name)
			return false;
		own_frames -= a != end && !waiting_path_is_system(paths, a);
	}
	return true;
}

uint32_t waiting_path_trim(const struct waiting_paths *paths, uint32_t path)
{
	const struct labels *labels = paths->classifier.labels;
	uint32_t end = path;

	for (uint32_t at = path; at; at = paths->tree.by_id.items[at].parent) {
		const struct label *label = labels_get(labels, paths->labels.items[at]);

		if (!is_system_code(labels, label))
			return end;
		end = is_runtime_glue(labels, label) ? end : at;
	}
	return path;
}
