/* The tree of distinct call paths. A path's id is higher than its parent's, and 0 is the root. */
#pragma once

#include "pt-export/timeline/timeline.h"

struct call_path {
	uint32_t parent, name;
};

/* Zero it to start. */
struct path_tree {
	ARRAY(struct call_path) by_id;
	struct map children;
};

void path_tree_free(struct path_tree *paths);
int path_tree_add(struct error *err, struct path_tree *paths, uint32_t parent, uint32_t name,
		  uint32_t *ret);

/* Finds or adds the path that goes on from `parent`. */
static inline int path_tree_child(struct error *err, struct path_tree *paths, uint32_t parent,
				  uint32_t name, uint32_t *ret)
{
	*ret = map_get(&paths->children, (uint64_t)parent << 32 | name);
	return *ret ? 0 : path_tree_add(err, paths, parent, name, ret);
}

/* Whether `outer` is the path itself or one of its ancestors. */
static inline bool path_tree_leads_through(const struct path_tree *paths, uint32_t path,
					   uint32_t outer)
{
	while (path > outer)
		path = paths->by_id.items[path].parent;
	return path == outer;
}

typedef ARRAY(uint32_t) path_chain;

/* Lists a path and then its ancestors, the outermost last. */
int path_tree_chain(struct error *err, const struct path_tree *paths, uint32_t id,
		    path_chain *chain);
