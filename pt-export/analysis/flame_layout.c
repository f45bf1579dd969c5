#include "pt-export/analysis/flame_layout.h"

/* Narrower and deeper boxes are left out, which bounds the file's size. */
#define NARROWEST_SHARE 5e-5
#define DEEPEST 1024

void flame_layout_free(struct flame_layout *layout)
{
	array_free(&layout->places);
	array_free(&layout->boxes);
}

static int compare_boxes(const void *left, const void *right)
{
	const struct flame_box *a = left, *b = right;

	return a->parent != b->parent ? compare_u64(a->parent, b->parent)
				      : strcmp(a->name, b->name);
}

int flame_layout_build(struct error *err, struct flame_layout *layout,
		       const struct profile *profile, const struct labels *labels)
{
	const struct call_path *paths = profile->paths.by_id.items;
	size_t count = max_u64(profile->weights.count, 1);

	if (ARRAY_EXTEND(err, &layout->places, count) < 0)
		return -1;

	struct flame_place *places = layout->places.items;

	for (size_t id = count; --id;) {
		places[id].total += profile->weights.items[id];
		places[paths[id].parent].total += places[id].total;
	}
	for (uint32_t id = 1; id < count; id++) {
		struct flame_box box = { labels_text(labels, paths[id].name), id,
					 paths[id].parent };

		places[id].depth = places[box.parent].depth + 1;
		if (places[id].depth <= DEEPEST &&
		    flame_share(layout, places[id].total) >= NARROWEST_SHARE &&
		    ARRAY_PUSH(err, &layout->boxes, box) < 0)
			return -1;
	}
	ARRAY_SORT(&layout->boxes, compare_boxes);
	ARRAY_EACH(box, &layout->boxes) {
		struct flame_place *place = &places[box->path];

		place->left = place->next_left = places[box->parent].next_left;
		places[box->parent].next_left += place->total;
		layout->depth = max_u64(layout->depth, place->depth);
	}
	return 0;
}
