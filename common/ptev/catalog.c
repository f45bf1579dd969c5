#include "common/ptev/catalog.h"

#include <inttypes.h>

#define TABLE_CHUNK_SIZE MIB
#define THREAD_LIMIT (UINT32_C(1) << 22)

struct table_header {
	uint32_t first_id, count;
	uint32_t entry_size; /* 0 for strings. A later version may add to an entry's end */
	uint32_t reserved;
};

struct table_layout {
	uint32_t chunk_type;
	size_t array_offset, entry_size;
};

#define STRINGS_AT(member)                                                       \
	offsetof(struct catalog, member) + offsetof(struct string_table, by_id), \
		sizeof(const char *)
#define ENTRIES_AT(member) \
	offsetof(struct catalog, member), sizeof(*((struct catalog *)0)->member.items)

static const struct table_layout layouts[TABLE_COUNT] = {
	[TABLE_STRINGS] = { CHUNK_TYPE('S', 'T', 'R', 'S'), STRINGS_AT(strings) },
	[TABLE_SOURCES] = { CHUNK_TYPE('S', 'R', 'C', 'E'), ENTRIES_AT(sources) },
	[TABLE_THREADS] = { CHUNK_TYPE('T', 'H', 'R', 'D'), ENTRIES_AT(threads) },
	[TABLE_IMAGES] = { CHUNK_TYPE('I', 'M', 'G', 'S'), ENTRIES_AT(images) },
	[TABLE_FUNCTIONS] = { CHUNK_TYPE('F', 'U', 'N', 'C'), ENTRIES_AT(functions) },
	[TABLE_LOCATIONS] = { CHUNK_TYPE('L', 'O', 'C', 'S'), ENTRIES_AT(locations) },
	[TABLE_STACK_FRAMES] = { CHUNK_TYPE('S', 'T', 'C', 'K'), ENTRIES_AT(stack_frames) },
	[TABLE_EDGES] = { CHUNK_TYPE('E', 'D', 'G', 'E'), ENTRIES_AT(edges) },
	[TABLE_NAMES] = { CHUNK_TYPE('N', 'A', 'M', 'E'), STRINGS_AT(names) },
	[TABLE_INLINED_CALLS] = { CHUNK_TYPE('I', 'N', 'L', 'N'), ENTRIES_AT(inlined_calls) },
	[TABLE_PLACES] = { CHUNK_TYPE('P', 'L', 'C', 'E'), ENTRIES_AT(places) },
};

/* Any of the catalog's arrays. */
struct __attribute__((may_alias)) table {
	uint8_t *entries;
	size_t count, capacity;
};

static struct table *table_at(const struct catalog *catalog, enum catalog_table which)
{
	return (struct table *)((const uint8_t *)catalog + layouts[which].array_offset);
}

static struct string_table *strings_of(struct catalog *catalog, enum catalog_table which)
{
	if (which == TABLE_STRINGS)
		return &catalog->strings;
	return which == TABLE_NAMES ? &catalog->names : NULL;
}

static int extend_table(struct error *err, struct catalog *catalog, enum catalog_table which,
			size_t count)
{
	struct table *table = table_at(catalog, which);
	struct string_table *strings = strings_of(catalog, which);
	size_t before = table->count;

	if (count > before && array_extend(err, &table->entries, &table->count, &table->capacity,
					   count, layouts[which].entry_size) < 0)
		return -1;
	for (size_t id = before; strings && id < count; id++)
		strings->by_id.items[id] = "";
	return 0;
}

int catalog_init(struct error *err, struct catalog *catalog)
{
	*catalog = (struct catalog){ 0 };
	for (int which = 0; which < TABLE_COUNT; which++) {
		catalog->written[which] = 1;
		if (extend_table(err, catalog, which, 1) < 0)
			return -1;
	}
	return 0;
}

void catalog_deinit(struct catalog *catalog)
{
	for (int which = 0; which < TABLE_COUNT; which++)
		array_free(table_at(catalog, which));
	intern_free(&catalog->strings.texts);
	intern_free(&catalog->names.texts);
}

int string_table_add(struct error *err, struct string_table *table, const char *text, uint32_t *ret)
{
	*ret = 0;
	if (!text || !*text)
		return 0;
	/* A very long string is truncated, so that it fits in a chunk. */
	int added = intern_add(err, &table->texts, text, strnlen(text, CHUNK_SIZE_LIMIT / 4), ret);

	return added <= 0 ? added : ARRAY_PUSH(err, &table->by_id, intern_key(&table->texts, *ret));
}

static void write_entries(const struct catalog *catalog, struct output *out,
			  enum catalog_table which, size_t first, size_t count)
{
	size_t entry_size = layouts[which].entry_size;
	struct table_header header = { (uint32_t)first, (uint32_t)count, (uint32_t)entry_size, 0 };

	chunk_write(out, layouts[which].chunk_type, SPAN_OF(header),
		    (struct span){ table_at(catalog, which)->entries + first * entry_size,
				   count * entry_size });
}

/* Returns how many it wrote. */
static size_t write_strings(const struct string_table *strings, struct output *out,
			    uint32_t chunk_type, size_t first)
{
	AUTO(buffer_free) struct buffer texts = { 0 };
	struct table_header header = { .first_id = (uint32_t)first };

	while (first + header.count < strings->by_id.count && texts.size < TABLE_CHUNK_SIZE)
		buffer_append_string(&texts, strings->by_id.items[first + header.count++]);
	if (texts.failed)
		out->errno_value = ENOMEM;
	chunk_write(out, chunk_type, SPAN_OF(header), buffer_span(&texts));
	return header.count;
}

static void announce_later_kinds(struct catalog *catalog, struct output *out)
{
	if (catalog_source(catalog)->flags & SOURCE_HOOKS && !catalog->wrote_source_marks)
		chunk_write(out, CHUNK_HAS_HOOKS, NO_BYTES, NO_BYTES);
	if (catalog_source(catalog)->flags & SOURCE_EVENT_COUNTS && !catalog->wrote_source_marks)
		chunk_write(out, CHUNK_HAS_EVENT_COUNTS, NO_BYTES, NO_BYTES);
	catalog->wrote_source_marks = true;
	for (size_t id = catalog->written[TABLE_EDGES]; id < catalog->edges.count; id++) {
		unsigned kind = catalog->edges.items[id].kind;

		if (kind > EVENT_PAGING && !catalog->wrote_later_kinds)
			chunk_write(out, CHUNK_LATER_KINDS, NO_BYTES, NO_BYTES);
		if (kind == EVENT_STAGE && !catalog->wrote_has_stages)
			chunk_write(out, CHUNK_HAS_STAGES, NO_BYTES, NO_BYTES);
		catalog->wrote_later_kinds |= kind > EVENT_PAGING;
		catalog->wrote_has_stages |= kind == EVENT_STAGE;
	}
}

void catalog_write_new(struct catalog *catalog, struct output *out, enum catalog_table first,
		       enum catalog_table last)
{
	for (enum catalog_table which = first; which <= last; which++) {
		const struct string_table *strings = strings_of(catalog, which);
		size_t *written = &catalog->written[which];

		if (which == TABLE_EDGES)
			announce_later_kinds(catalog, out);
		for (size_t count; (count = table_at(catalog, which)->count - *written);
		     *written += count) {
			if (strings) {
				count = write_strings(strings, out, layouts[which].chunk_type,
						      *written);
			} else {
				count = min_u64(count,
						TABLE_CHUNK_SIZE / layouts[which].entry_size);
				write_entries(catalog, out, which, *written, count);
			}
		}
	}
}

void catalog_write_thread(const struct catalog *catalog, struct output *out, uint32_t id)
{
	write_entries(catalog, out, TABLE_THREADS, id, 1);
}

enum catalog_table catalog_table_of(uint32_t chunk_type)
{
	enum catalog_table which = 0;

	while (which < TABLE_COUNT && layouts[which].chunk_type != chunk_type)
		which++;
	return which;
}

/* Sets each id whose definition is missing to 0. Returns false if there were any. */
static bool check_ids(size_t limit, uint32_t *const *ids, size_t count)
{
	bool all_defined = true;

	for (size_t i = 0; i < count; i++) {
		if (*ids[i] >= limit) {
			*ids[i] = 0;
			all_defined = false;
		}
	}
	return all_defined;
}

#define CHECK_IDS(limit, ...) \
	check_ids(limit, (uint32_t *[]){ __VA_ARGS__ }, COUNT_OF(((uint32_t *[]){ __VA_ARGS__ })))

static bool check_edge(const struct catalog *catalog, struct edge *edge)
{
	bool has_text = CHECK_IDS(catalog->strings.by_id.count, &edge->text);
	bool has_locations = CHECK_IDS(catalog->locations.count, &edge->from, &edge->to);

	if (edge->kind == EVENT_SAMPLE)
		has_locations &= CHECK_IDS(catalog->stack_frames.count, &edge->detail);
	if (edge->kind >= EVENT_KIND_COUNT)
		edge->kind = EVENT_UNKNOWN;
	else if (!has_locations)
		edge->kind = EVENT_NONE;
	return has_text && has_locations;
}

static bool check_entry(const struct catalog *catalog, enum catalog_table which, size_t id)
{
	size_t strings = catalog->strings.by_id.count, names = catalog->names.by_id.count;
	void *entry = table_at(catalog, which)->entries + id * layouts[which].entry_size;
	struct source *source = entry;
	struct thread *thread = entry;
	struct image *image = entry;
	struct function *function = entry;
	struct location *location = entry;
	struct stack_frame *frame = entry;
	struct inlined_call *inlined = entry;
	struct place *place = entry;
	int checks = 0;

	switch (which) {
	case TABLE_SOURCES:
		return CHECK_IDS(strings, &source->name, &source->command, &source->engine,
				 &source->trigger, &source->host);
	case TABLE_THREADS:
		return CHECK_IDS(strings, &thread->name, &thread->process_name);
	case TABLE_IMAGES:
		image->build_id.size = min_u64(image->build_id.size, sizeof(image->build_id.bytes));
		return CHECK_IDS(strings, &image->path);
	case TABLE_FUNCTIONS:
		checks = CHECK_IDS(strings, &function->symbol);
		return CHECK_IDS(catalog->images.count, &function->image) && checks;
	case TABLE_LOCATIONS:
		checks = CHECK_IDS(catalog->functions.count, &location->function);
		return CHECK_IDS(catalog->images.count, &location->image) && checks;
	case TABLE_STACK_FRAMES:
		checks = CHECK_IDS(id, &frame->caller);
		return CHECK_IDS(catalog->locations.count, &frame->location) && checks;
	case TABLE_EDGES:
		return check_edge(catalog, entry);
	case TABLE_INLINED_CALLS:
		checks = CHECK_IDS(id, &inlined->outer);
		return CHECK_IDS(names, &inlined->name, &inlined->call_file) && checks;
	default:
		checks = CHECK_IDS(catalog->inlined_calls.count, &place->inlined);
		return CHECK_IDS(names, &place->name, &place->file, &place->function_file,
				 &place->definition) &&
		       checks;
	}
}

static int read_strings(struct error *err, struct string_table *strings,
			const struct table_header *header, struct cursor *payload)
{
	for (size_t id = header->first_id; id < header->first_id + (size_t)header->count; id++) {
		const char *text = cursor_string(payload);
		uint32_t stored;

		if (intern_add(err, &strings->texts, text, strlen(text), &stored) < 0)
			return -1;
		strings->by_id.items[id] = intern_key(&strings->texts, stored);
	}
	return !payload->overrun;
}

static bool read_entries(struct catalog *catalog, enum catalog_table which,
			 const struct table_header *header, struct cursor *payload)
{
	size_t size = layouts[which].entry_size;
	bool all_defined = true;

	for (size_t id = header->first_id; id < header->first_id + (size_t)header->count; id++) {
		cursor_read(payload, table_at(catalog, which)->entries + id * size, size);
		cursor_take(payload, header->entry_size - size);
		all_defined &= check_entry(catalog, which, id);
	}
	return all_defined;
}

int catalog_read(struct error *err, struct catalog *catalog, const struct chunk *chunk,
		 uint64_t bytes_lost)
{
	enum catalog_table which = catalog_table_of(chunk->header.type);
	struct string_table *strings = strings_of(catalog, which);
	struct cursor payload = cursor_over(chunk->payload);
	size_t defined = table_at(catalog, which)->count;
	struct table_header header;

	cursor_read(&payload, &header, sizeof(header));
	size_t least_size = strings ? 1 : layouts[which].entry_size;
	size_t entry_size = strings ? 1 : header.entry_size;
	size_t end = (size_t)header.first_id + header.count;

	if (!header.first_id || entry_size < least_size ||
	    header.count > cursor_left(&payload) / entry_size || end > UINT32_MAX ||
	    header.first_id > defined + bytes_lost / least_size ||
	    (header.first_id < defined && which != TABLE_THREADS))
		return 0;
	if (which == TABLE_THREADS && end > THREAD_LIMIT)
		return error_set(
			err,
			"the stream has more than the limit of %u threads; decode a part of the recording with --time or --snapshot",
			THREAD_LIMIT);
	if (extend_table(err, catalog, which, end) < 0)
		return -1;
	if (strings)
		return read_strings(err, strings, &header, &payload);
	/* After damage, missing definitions are to be expected and have been reported. */
	return read_entries(catalog, which, &header, &payload) || bytes_lost;
}

void catalog_nameless(const struct catalog *catalog, uint32_t location, struct buffer *name)
{
	const struct location *at = &catalog->locations.items[location];
	const struct function *function = &catalog->functions.items[at->function];
	bool is_bounded = at->function && !(function->flags & FUNCTION_UNBOUNDED);
	const char *path = catalog_string(catalog, catalog->images.items[at->image].path);

	if (at->image)
		buffer_printf(name, "%s+0x%" PRIx64, path_last_part(path),
			      is_bounded ? function->start : at->link_address);
	else
		buffer_printf(name, "0x%" PRIx64, at->address);
}
