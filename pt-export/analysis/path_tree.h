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

/* True for the path itself too. */
static inline bool path_tree_leads_through(const struct path_tree *paths, uint32_t path, uint32_t outer)
{
	while (path > outer)
		path = paths->by_id.items[path].parent;
	return path == outer;
}

typedef ARRAY(uint32_t) path_chain;

/* The paths that lead to one, itself first and the outermost last. */
int path_tree_chain(struct error *err, const struct path_tree *paths, uint32_t id, path_chain *chain);

enum path_weight {
	WEIGHT_TIME,
	WEIGHT_CALLS,
};

/* All threads' paths, each with its own time or its number of calls. */
struct profile {
	struct path_tree paths;
	ARRAY(uint64_t) weights;
};

void profile_free(struct profile *profile);
int profile_build(struct error *err, struct profile *profile, struct timeline *timeline,
		  enum path_weight weight, bool per_thread);
