#include "pt-export/analysis/path_tree.h"

#define PATH_LIMIT (1 << 27)

void path_tree_free(struct path_tree *paths)
{
	array_free(&paths->by_id);
	map_free(&paths->children);
}

int path_tree_add(struct error *err, struct path_tree *paths, uint32_t parent, uint32_t name,
		  uint32_t *ret)
{
	if (paths->by_id.count >= PATH_LIMIT)
		return error_set(err,
				 "the trace has more than %d distinct call paths; "
				 "narrow it with --depth or --min-duration",
				 PATH_LIMIT);
	if (ARRAY_EXTEND(err, &paths->by_id, 1) < 0 ||
	    ARRAY_PUSH(err, &paths->by_id, (struct call_path){ parent, name }) < 0)
		return -1;
	*ret = paths->by_id.count - 1;
	return map_put(err, &paths->children, (uint64_t)parent << 32 | name, *ret);
}

int path_tree_chain(struct error *err, const struct path_tree *paths, uint32_t id,
		    path_chain *chain)
{
	for (chain->count = 0; id; id = paths->by_id.items[id].parent)
		if (ARRAY_PUSH(err, chain, id) < 0)
			return -1;
	return 0;
}
