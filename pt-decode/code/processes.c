#include "pt-decode/code/processes.h"

#include "pt-decode/code/moved_code.h"

#define CHANGE_LIMIT (UINT32_C(1) << 22)
#define MAPPING_LIMIT (UINT32_C(1) << 18)
#define ANCESTOR_LIMIT 200

static void process_destroy(struct process *process)
{
	array_free(&process->changes);
	array_free(&process->mappings);
	array_free(&process->files);
	space_release(process->space);
	code_names_deinit(&process->names);
	for (size_t i = 0; i < COUNT_OF(process->unread); i++)
		buffer_free(&process->unread[i]);
	free(process);
}

void processes_deinit(struct processes *processes)
{
	ARRAY_EACH(process, &processes->all)
		process_destroy(*process);
	ARRAY_EACH(patch, &processes->patches)
		free(*patch);
	ARRAY_EACH(table, &processes->tables) {
		array_free(*table);
		free(*table);
	}
	array_free(&processes->all);
	array_free(&processes->patches);
	array_free(&processes->tables);
	map_free(&processes->by_pid);
	intern_free(&processes->mapping_ids);
}

int processes_get(struct error *err, struct processes *processes, uint32_t pid,
		  struct process **ret)
{
	*ret = (struct process *)map_get(&processes->by_pid, pid);
	if (*ret)
		return 0;
	AUTO(free_memory) struct process *process = calloc(1, sizeof(*process));

	if (!process || ARRAY_PUSH(err, &processes->all, process) < 0)
		return error_memory(err);
	process->pid = pid;
	*ret = TAKE(process);
	return map_put(err, &processes->by_pid, pid, (uintptr_t)*ret);
}

static void forget_state(struct process *process)
{
	process->applied = process->mappings.count = process->files.count = 0;
	process->valid_from = 0;
	space_release(TAKE(process->space));
}

static bool is_copy(const struct change *change)
{
	return change->kind == CHANGE_MAP && change->mapping.image->kind == IMAGE_JIT;
}

/* A copy of memory has the time of the mapping that it was taken from, and may come earlier in the
 * file. So at equal times the copy goes last. */
static bool comes_before(const struct change *a, const struct change *b)
{
	return a->mapping.time != b->mapping.time ? a->mapping.time < b->mapping.time
						  : is_copy(b) && !is_copy(a);
}

int process_change(struct error *err, struct processes *processes, struct process *process,
		   struct change change)
{
	size_t at = process->changes.count;

	if (++processes->change_count > CHANGE_LIMIT)
		return error_set(
			err,
			"it has more than the limit of %u changes of mapping; record for a shorter time",
			CHANGE_LIMIT);
	if (ARRAY_PUSH(err, &process->changes, change) < 0)
		return -1;
	for (; at && comes_before(&change, &process->changes.items[at - 1]); at--)
		process->changes.items[at] = process->changes.items[at - 1];
	process->changes.items[at] = change;
	process->most_applied += at < process->most_applied;
	if (at < process->applied)
		forget_state(process);
	if (change.kind == CHANGE_EXEC || change.kind == CHANGE_FORK) {
		process->exec_time = max_u64(process->exec_time, change.mapping.time);
		process->program = change.parent ? change.parent->program : (struct mapping){ 0 };
	} else if (change.kind == CHANGE_MAP && !process->program.image &&
		   change.mapping.image->kind == IMAGE_ELF) {
		process->program = change.mapping;
	}
	return 0;
}

int process_map_code(struct error *err, struct processes *processes, struct process *process,
		     struct code_image *image, uint64_t address, uint64_t time)
{
	struct mapping mapping = { .start = address,
				   .end = address + image->bytes.size,
				   .image = image,
				   .time = time ?: process->exec_time };

	image->address = address;
	image->identity.time = time;
	if (mapping.end <= mapping.start)
		return 0;
	return process_change(err, processes, process,
			      (struct change){ CHANGE_MAP, .mapping = mapping });
}

static int make_patch(struct error *err, struct processes *processes, uint64_t address,
		      struct span bytes, const struct patch **ret)
{
	AUTO(free_memory) struct patch *patch = malloc(sizeof(*patch) + bytes.size);

	if (!patch || ARRAY_PUSH(err, &processes->patches, patch) < 0)
		return error_memory(err);
	*patch = (struct patch){ .address = address, .size = bytes.size };
	memcpy(patch->bytes, bytes.data, bytes.size);
	*ret = TAKE(patch);
	return 0;
}

int process_patch(struct error *err, struct processes *processes, struct process *process,
		  uint64_t time, uint64_t address, struct span bytes)
{
	struct mapping range = { .start = address, .end = address + bytes.size, .time = time };

	if (make_patch(err, processes, address, bytes, &range.patches) < 0)
		return -1;
	return process_change(err, processes, process,
			      (struct change){ CHANGE_PATCH, .mapping = range });
}

static bool is_same_code(const struct mapping *a, const struct mapping *b)
{
	return a->image == b->image && a->start - a->offset == b->start - b->offset &&
	       (a->patches == b->patches || !a->image || a->image->kind != IMAGE_ELF);
}

static bool is_kept_by(const struct mapping *old, const struct change *change)
{
	return change->kind == CHANGE_UNMAP_FILES && old->image->kind != IMAGE_ELF;
}

/* True if code that ran before the change might be gone after it. */
static bool replaces_code(const struct process *process, const struct change *change)
{
	const struct mapping *mappings = process->mappings.items, *range = &change->mapping;

	if (change->kind == CHANGE_EXEC || change->kind == CHANGE_FORK)
		return process->mappings.count > 0;
	for (size_t i = mappings_search(mappings, process->mappings.count, range->start);
	     i < process->mappings.count && mappings[i].start < range->end; i++) {
		if (!is_kept_by(&mappings[i], change) && !is_same_code(&mappings[i], range))
			return true;
	}
	return false;
}

static int insert_mapping(struct error *err, struct process *process, size_t at,
			  struct mapping mapping)
{
	if (process->mappings.count == MAPPING_LIMIT)
		return error_set(
			err, "process %u has more than the limit of %u mappings of code at once",
			process->pid, MAPPING_LIMIT);
	if (ARRAY_PUSH(err, &process->mappings, mapping) < 0)
		return -1;
	memmove(&process->mappings.items[at + 1], &process->mappings.items[at],
		(process->mappings.count - 1 - at) * sizeof(mapping));
	process->mappings.items[at] = mapping;
	return 0;
}

static int unmap_range(struct error *err, struct process *process, const struct change *change)
{
	const struct mapping *range = &change->mapping;

	for (size_t i = mappings_search(process->mappings.items, process->mappings.count,
					range->start);
	     i < process->mappings.count && process->mappings.items[i].start < range->end;) {
		struct mapping *old = &process->mappings.items[i], above = *old;

		if (is_kept_by(old, change)) {
			i++;
			continue;
		}
		above.offset += range->end - above.start;
		above.start = range->end;
		above.id = old->id = 0;
		old->end = range->start;
		if (old->start < old->end)
			i++;
		else
			ARRAY_REMOVE(&process->mappings, i, 1);
		if (above.start < above.end)
			return insert_mapping(err, process, i, above);
	}
	return 0;
}

static int apply_map(struct error *err, struct process *process, const struct change *change)
{
	size_t at = mappings_search(process->mappings.items, process->mappings.count,
				    change->mapping.start);
	const struct mapping *old = process->mappings.items;

	/* mprotect reports a mapping again. */
	if (at < process->mappings.count && is_same_code(&old[at], &change->mapping) &&
	    old[at].start <= change->mapping.start && old[at].end >= change->mapping.end)
		return 0;
	if (unmap_range(err, process, change) < 0)
		return -1;
	return insert_mapping(err, process,
			      mappings_search(process->mappings.items, process->mappings.count,
					      change->mapping.start),
			      change->mapping);
}

static int note_file(struct error *err, struct process *process, const struct mapping *mapping)
{
	const struct mapping *last = process->files.count ? &ARRAY_LAST(&process->files) : NULL;

	return last && is_same_code(last, mapping) ? 0 : ARRAY_PUSH(err, &process->files, *mapping);
}

/* If the change's copy of memory holds an ELF file's code, points `ret` at that file. */
static int find_origin(struct error *err, struct processes *processes, struct process *process,
		       struct change *change, struct mapping *ret)
{
	const struct mapping *copy = &change->mapping;
	size_t at = mappings_search(process->mappings.items, process->mappings.count, copy->start);
	const struct mapping *present =
		at < process->mappings.count ? &process->mappings.items[at] : NULL;

	for (size_t i = process->files.count; i-- > 0;) {
		const struct mapping *file = &process->files.items[i];
		bool is_in_place =
			present && present->start <= copy->start && present->image == file->image;
		bool is_patched = false;
		int matches = moved_code_matches(err, copy, file, is_in_place, &is_patched);

		if (matches < 0)
			return -1;
		if (!matches)
			continue;
		if (is_patched && !change->as_patch &&
		    make_patch(err, processes, copy->start, copy->image->bytes, &change->as_patch) <
			    0)
			return -1;
		ret->image = file->image;
		ret->offset = file->offset + (copy->start - file->start);
		ret->patches = is_patched ? change->as_patch : NULL;
		break;
	}
	return 0;
}

static int apply_mapping(struct error *err, struct processes *processes, struct process *process,
			 struct change *change)
{
	struct change resolved = *change;
	enum image_kind kind = change->mapping.image->kind;

	if ((kind == IMAGE_ELF && note_file(err, process, &change->mapping) < 0) ||
	    (kind == IMAGE_JIT &&
	     find_origin(err, processes, process, change, &resolved.mapping) < 0))
		return -1;
	return apply_map(err, process, &resolved);
}

/* Links a copy of the patch into the mapping's list, because the patch is applied again each time
 * the state is rebuilt. */
static int apply_patch(struct error *err, struct processes *processes, struct process *process,
		       const struct patch *patch)
{
	size_t at =
		mappings_search(process->mappings.items, process->mappings.count, patch->address);

	if (at == process->mappings.count || process->mappings.items[at].start > patch->address)
		return 0;
	AUTO(free_memory) struct patch *link = malloc(sizeof(*patch) + patch->size);

	if (!link || ARRAY_PUSH(err, &processes->patches, link) < 0)
		return error_memory(err);
	memcpy(link, patch, sizeof(*patch) + patch->size);
	link->earlier = process->mappings.items[at].patches;
	process->mappings.items[at].patches = TAKE(link);
	process->mappings.items[at].id = 0;
	return 0;
}

static int advance(struct error *err, struct processes *processes, struct process *process,
		   uint64_t time, unsigned depth);

static int inherit(struct error *err, struct processes *processes, struct process *process,
		   const struct change *fork, unsigned depth)
{
	struct process *parent = fork->parent;

	/* A reused pid can make a process its own ancestor. */
	if (parent->is_busy || depth > ANCESTOR_LIMIT)
		return 0;
	if (advance(err, processes, parent, fork->mapping.time, depth + 1) < 0)
		return -1;
	ARRAY_EACH(mapping, &parent->mappings) {
		if (mapping->time <= fork->mapping.time &&
		    ARRAY_PUSH(err, &process->mappings, *mapping) < 0)
			return -1;
	}
	ARRAY_EACH(file, &parent->files) {
		if (file->time <= fork->mapping.time && ARRAY_PUSH(err, &process->files, *file) < 0)
			return -1;
	}
	return 0;
}

static int apply(struct error *err, struct processes *processes, struct process *process,
		 struct change *change, unsigned depth)
{
	switch (change->kind) {
	case CHANGE_MAP:
		return apply_mapping(err, processes, process, change);
	case CHANGE_UNMAP_FILES:
		return unmap_range(err, process, change);
	case CHANGE_PATCH:
		return apply_patch(err, processes, process, change->mapping.patches);
	default:
		process->mappings.count = process->files.count = 0;
		return change->kind == CHANGE_FORK ? inherit(err, processes, process, change, depth)
						   : 0;
	}
}

static int advance(struct error *err, struct processes *processes, struct process *process,
		   uint64_t time, unsigned depth)
{
	int result = 0;

	if (time < process->valid_from)
		forget_state(process);
	process->is_busy = true;
	for (; result == 0 && process->applied < process->changes.count; process->applied++) {
		struct change *change = &process->changes.items[process->applied];

		if (replaces_code(process, change)) {
			if (change->mapping.time > time)
				break;
			process->valid_from = change->mapping.time;
		}
		space_release(TAKE(process->space));
		result = apply(err, processes, process, change, depth);
	}
	process->is_busy = false;
	process->most_applied = max_u64(process->most_applied, process->applied);
	return result;
}

static bool tables_equal(const function_table *a, const function_table *b)
{
	for (size_t i = 0; i < a->count && a->count == b->count; i++) {
		if (a->items[i].start != b->items[i].start ||
		    a->items[i].symbol != b->items[i].symbol)
			return false;
	}
	return a->count == b->count;
}

static int move_to_link_addresses(struct error *err, const struct mapping *mapping,
				  function_table *table)
{
	AUTO(array_free) function_table mapped = *table;

	*table = (function_table){ 0 };
	if (image_load(err, mapping->image) < 0)
		return -1;
	ARRAY_EACH(function, &mapped) {
		if (function->symbol && function->start >= mapping->start && mapping->image->elf &&
		    elf_offset_to_address(mapping->image->elf,
					  mapping->offset + (function->start - mapping->start),
					  &function->start) &&
		    functions_add(err, table, *function) < 0)
			return -1;
	}
	return functions_close(err, table);
}

static int name_code(struct error *err, struct processes *processes, struct process *process,
		     struct mapping *mapping, uint64_t time)
{
	AUTO(array_free) function_table fresh = { 0 };
	int is_ever_named =
		code_names_table(err, &process->names, mapping->start, mapping->end, time, &fresh);

	if (is_ever_named < 0)
		return -1;
	if (mapping->image->kind == IMAGE_ELF) {
		if (!is_ever_named)
			return 0;
		if (move_to_link_addresses(err, mapping, &fresh) < 0)
			return -1;
	}
	/* A forked child has no names of its own for the code that it inherited, so it keeps the
	 * parent's. */
	if (mapping->functions && (!is_ever_named || tables_equal(mapping->functions, &fresh)))
		return 0;
	mapping->id = 0;
	/* Copies of one page usually follow each other and have the same names, so they can share a
	 * table. */
	if (processes->tables.count && tables_equal(ARRAY_LAST(&processes->tables), &fresh)) {
		mapping->functions = ARRAY_LAST(&processes->tables);
		return 0;
	}
	AUTO(free_memory) function_table *kept = malloc(sizeof(*kept));

	if (!kept || ARRAY_PUSH(err, &processes->tables, kept) < 0)
		return error_memory(err);
	*kept = fresh;
	fresh = (function_table){ 0 };
	mapping->functions = TAKE(kept);
	return 0;
}

/* Moves the space, forwards or backwards, to the time by which `count` renamings have happened.
 * Drops the names of the code that is renamed in between. */
static void pass_renamings(struct process *process, size_t count)
{
	struct mapping *mappings = process->mappings.items;
	size_t last = max_u64(count, process->renamings_in_space);

	for (size_t i = min_u64(count, process->renamings_in_space); i < last; i++) {
		const struct renaming *renaming = &process->names.lifetimes.renamings.items[i];

		for (size_t k = mappings_search(mappings, process->mappings.count, renaming->start);
		     k < process->mappings.count && mappings[k].start < renaming->end; k++)
			mappings[k].functions = NULL;
		space_release(TAKE(process->space));
	}
	process->renamings_in_space = count;
}

static int build_space(struct error *err, struct processes *processes, struct process *process,
		       uint64_t time)
{
	bool has_new_names = process->names_in_space != process->names.entries.count;

	ARRAY_EACH(mapping, &process->mappings) {
		uint32_t id;
		bool may_have_names =
			mapping->image->kind != IMAGE_ELF || process->names.entries.count;

		if (may_have_names && (has_new_names || !mapping->functions) &&
		    name_code(err, processes, process, mapping, time) < 0)
			return -1;
		if (mapping->id)
			continue;
		if (intern_add(err, &processes->mapping_ids, mapping,
			       offsetof(struct mapping, time), &id) < 0)
			return -1;
		mapping->id = id;
	}
	struct space *space =
		malloc(sizeof(*space) + process->mappings.count * sizeof(struct mapping));

	if (!space)
		return error_memory(err);
	*space = (struct space){ .references = 1,
				 .id = ++processes->space_count,
				 .count = process->mappings.count };
	if (space->count)
		memcpy(space->mappings, process->mappings.items,
		       space->count * sizeof(struct mapping));
	space_release(process->space);
	process->space = space;
	process->names_in_space = process->names.entries.count;
	return 0;
}

int process_space_at(struct error *err, struct processes *processes, struct process *process,
		     uint64_t time, struct space **space, uint64_t *until)
{
	struct name_lifetimes *lifetimes = &process->names.lifetimes;
	size_t renamed = name_lifetimes_renamings_by(lifetimes, time);

	if (advance(err, processes, process, time, 0) < 0)
		return -1;
	pass_renamings(process, renamed);
	if ((!process->space || process->names_in_space != process->names.entries.count) &&
	    build_space(err, processes, process, time) < 0)
		return -1;
	*space = process->space;
	*until = process->applied < process->changes.count
			 ? process->changes.items[process->applied].mapping.time
			 : UINT64_MAX;
	if (renamed < lifetimes->renamings.count)
		*until = min_u64(*until, lifetimes->renamings.items[renamed].time);
	return 0;
}
