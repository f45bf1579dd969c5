#include "pt-decode/output/definitions.h"

#include "common/util/notice.h"
#include "pt-decode/output/edge_facts.h"
#include "pt-decode/output/split_parts.h"

enum {
	NAMES_LEVEL = -1,
	GATHERED_MOST = 4096,
	WARNINGS_LISTED = 20
};

int definitions_init(struct error *err, struct definitions *definitions,
		     const struct settings *settings, struct output *out)
{
	*definitions = (struct definitions){ .settings = settings,
					     .out = out,
					     .edges = EDGE_REGISTRY_EMPTY };
	return catalog_init(err, &definitions->catalog);
}

void definitions_deinit(struct definitions *definitions)
{
	catalog_deinit(&definitions->catalog);
	event_text_reset(&definitions->text);
	intern_free(&definitions->functions);
	map_free(&definitions->function_ids);
	map_free(&definitions->split_parts);
	intern_free(&definitions->locations);
	intern_free(&definitions->stack_frames);
	array_free(&definitions->stack_frame_ids);
	intern_free(&definitions->warnings);
	buffer_free(&definitions->gathered_events);
	buffer_free(&definitions->gathered_values);
	edge_registry_deinit(&definitions->edges);
}

static bool is_binary(const struct definitions *definitions)
{
	return !definitions->settings->options.as_text;
}

int definitions_begin(struct error *err, struct definitions *definitions,
		      const struct capture_info *info)
{
	const struct decode_options *options = &definitions->settings->options;
	struct string_table *strings = &definitions->catalog.strings;
	struct source source = { .anchor_time = info->anchor_time,
				 .anchor_realtime = info->anchor_realtime,
				 .slower_than = info->slower_than };

	source.flags =
		(info->modelled_time ? SOURCE_MODELLED_TIME : 0) |
		(info->tsc.mult || !capture_has_packets(info) ? 0 : SOURCE_TSC_TIME) |
		(options->level >= LEVEL_BRANCHES ? SOURCE_BRANCHES : 0) |
		(options->level == LEVEL_INSNS ? SOURCE_INSNS : 0) |
		(options->counts ? SOURCE_COUNTS : 0) | (info->has_wakeups ? SOURCE_WAKEUPS : 0) |
		(info->times_spans ? SOURCE_SPANS : 0) | (info->is_cpu_wide ? SOURCE_CPU_WIDE : 0) |
		(info->has_hooks ? SOURCE_HOOKS : 0) |
		(info->counts_events ? SOURCE_EVENT_COUNTS : 0) |
		(info->is_untimed ? SOURCE_NO_TIME : 0);
	if (string_table_add(err, strings, definitions->settings->name, &source.name) < 0 ||
	    string_table_add(err, strings, info->command, &source.command) < 0 ||
	    string_table_add(err, strings, info->engine, &source.engine) < 0 ||
	    string_table_add(err, strings, info->trigger, &source.trigger) < 0 ||
	    string_table_add(err, strings, info->host, &source.host) < 0)
		return -1;
	if (is_binary(definitions))
		chunk_write_file_header(definitions->out, &events_format);
	return ARRAY_PUSH(err, &definitions->catalog.sources, source);
}

void definitions_write_new(struct definitions *definitions)
{
	struct source *source = &ARRAY_LAST(&definitions->catalog.sources);

	if (definitions->settings->is_untimed)
		source->flags = (source->flags & ~SOURCE_TSC_TIME) | SOURCE_NO_TIME;
	if (is_binary(definitions))
		catalog_write_new(&definitions->catalog, definitions->out, TABLE_STRINGS,
				  TABLE_EDGES);
}

static int keep_compressed(struct error *err, void *parts, const struct image_part *part)
{
	AUTO(buffer_free) struct buffer frame = { 0 };
	struct image_part packed = *part;

	if (blob_compress(err, part->data, NAMES_LEVEL, &frame) < 0)
		return -1;
	packed.data = (struct blob){ buffer_span(&frame), part->data.size, true };
	return image_parts_add(err, parts, &packed);
}

/* The compressed names stay with the image, since later recordings of the run may have the same
 * file. */
static int compress_names(struct error *err, struct code_image *image)
{
	if (image->names.kinds ||
	    image_split(err, image->elf, 0, IMAGE_PART_NAMES, keep_compressed, &image->names) == 0)
		return 0;
	image_parts_free(&image->names);
	return -1;
}

static bool is_in_section(const struct image_part *part, const struct elf_section *section)
{
	return part->offset >= section->header.sh_offset &&
	       part->offset - section->header.sh_offset + part->data.size <= section->bytes.size;
}

/* Later stages may run on another host, so the stream carries the parts of the file that they need.
 * They need neither its code nor its unwind table. */
static int write_parts(struct error *err, struct definitions *definitions, struct code_image *image)
{
	const struct image_parts *parts = image->parts.kinds ? &image->parts : &image->names;
	AUTO(buffer_free) struct buffer room = { 0 };
	struct elf_section unwind_table;

	definitions_write_new(definitions);
	if (!image->parts.kinds && compress_names(err, image) < 0)
		return -1;
	bool has_unwind_table =
		image->parts.kinds && elf_locate_section(image->elf, ".eh_frame", &unwind_table);

	ARRAY_EACH(stored, &parts->parts) {
		struct image_part part = *stored;

		part.image = image->catalog_id;
		if (part.kind == IMAGE_PART_CODE ||
		    (has_unwind_table && is_in_section(&part, &unwind_table)))
			continue;
		if (image_part_read(err, &part, &room) < 0 ||
		    image_part_write(err, definitions->out, &part, NAMES_LEVEL) < 0)
			return -1;
	}
	return 0;
}

static int add_image(struct error *err, struct definitions *definitions, struct code_image *image)
{
	struct catalog *catalog = &definitions->catalog;
	struct image entry = { .kind = image->kind, .build_id = image->identity.build_id };
	bool is_shared = image->kind == IMAGE_JIT || image->kind == IMAGE_KERNEL;

	if (is_shared && (image->catalog_id = definitions->shared_images[image->kind]))
		return 0;
	if (image->elf) {
		entry.size = image->elf->bytes.size;
		entry.build_id = image->elf->build_id;
	}
	if (string_table_add(err, &catalog->strings, image->path, &entry.path) < 0 ||
	    ARRAY_PUSH(err, &catalog->images, entry) < 0)
		return -1;
	definitions->shared_images[image->kind] = image->catalog_id =
		(uint32_t)catalog->images.count - 1;
	return image->elf && is_binary(definitions) ? write_parts(err, definitions, image) : 0;
}

static int add_function(struct error *err, struct definitions *definitions,
			const struct code_address *at, uint32_t *ret)
{
	const struct code_function *found = at->function;
	struct function function = { found->start, found->size, at->image->catalog_id,
				     found->flags, 0,		0 };

	*ret = (uint32_t)map_get(&definitions->function_ids, (uintptr_t)found);
	if (*ret)
		return 0;
	if (split_parts_has(&definitions->split_parts, found))
		function.flags |= FUNCTION_COLD;
	/* Each piece of JIT code knows only the names near it, so the pieces disagree about the
	 * bounds of unnamed stretches. All such stretches become one function. */
	if (at->image->kind != IMAGE_ELF && (found->flags & FUNCTION_UNBOUNDED)) {
		function.start = 0;
		function.size = UINT64_MAX;
	}
	if (string_table_add(err, &definitions->catalog.strings, found->symbol, &function.symbol) <
	    0)
		return -1;
	int is_new = intern_add(err, &definitions->functions, &function, sizeof(function), ret);

	if (is_new < 0 ||
	    (is_new && ARRAY_PUSH(err, &definitions->catalog.functions, function) < 0))
		return -1;
	return at->image->kind == IMAGE_ELF
		       ? map_put(err, &definitions->function_ids, (uintptr_t)found, *ret)
		       : 0;
}

/* Gives the id of the address as a location, and defines it with its function and image if new. */
static int add_location(struct error *err, struct definitions *definitions,
			const struct code_address *at, uint32_t *ret)
{
	struct location location = { at->address, at->link_address, 0, 0 };

	if ((at->image && !at->image->catalog_id && add_image(err, definitions, at->image) < 0) ||
	    (at->image && at->function &&
	     add_function(err, definitions, at, &location.function) < 0))
		return -1;
	location.image = at->image ? at->image->catalog_id : 0;
	int is_new = intern_add(err, &definitions->locations, &location, sizeof(location), ret);

	return is_new <= 0 ? is_new : ARRAY_PUSH(err, &definitions->catalog.locations, location);
}

int definitions_enter_stack_frame(struct error *err, struct definitions *definitions,
				  const struct stack_frame_key *key, uint32_t *ret)
{
	if (intern_add(err, &definitions->stack_frames, key, sizeof(*key), ret) < 0)
		return -1;
	return ARRAY_EXTEND(err, &definitions->stack_frame_ids, (size_t)*ret + 1);
}

/* Defines the frame of that number and its callers, outermost first, and gives its id. */
static int add_stack(struct error *err, struct definitions *definitions, uint32_t number,
		     uint32_t *ret)
{
	AUTO(array_free) ARRAY(uint32_t) undefined = { 0 };
	uint32_t *ids = definitions->stack_frame_ids.items;
	const struct stack_frame_key *key;

	for (; number && !ids[number]; number = key->caller) {
		key = intern_key(&definitions->stack_frames, number);
		if (ARRAY_PUSH(err, &undefined, number) < 0)
			return -1;
	}
	*ret = number ? ids[number] : 0;
	while (undefined.count) {
		number = undefined.items[--undefined.count];
		key = intern_key(&definitions->stack_frames, number);
		struct stack_frame frame = { .caller = *ret, .flags = key->flags };

		if (add_location(err, definitions, &key->at, &frame.location) < 0 ||
		    ARRAY_PUSH(err, &definitions->catalog.stack_frames, frame) < 0)
			return -1;
		*ret = ids[number] = (uint32_t)definitions->catalog.stack_frames.count - 1;
	}
	return 0;
}

static int warn_once(struct error *err, struct definitions *definitions, const struct edge_key *key,
		     const char *text)
{
	/* One warning for each image and cause. There can be countless addresses with no mapping,
	 * so the first stands for them all. */
	uint64_t subject[] = { key->from.image ? key->from.image->catalog_id : 0, key->detail };
	uint32_t number;
	int is_new = intern_add(err, &definitions->warnings, subject, sizeof(subject), &number);

	if (is_new > 0 && number <= WARNINGS_LISTED)
		notice("%s", text);
	return is_new < 0 ? -1 : 0;
}

static int define_edge(struct error *err, struct definitions *definitions,
		       const struct edge_key *key)
{
	struct edge edge = { .kind = key->kind,
			     .size = key->size,
			     .flags = key->flags,
			     .detail = key->detail,
			     .text = key->text,
			     .value_count = key->value_count };
	AUTO(buffer_free) struct buffer text = { 0 };

	edge_add_facts(key, &edge);
	/* A corrupt page is damage, which is reported at the end. */
	if (image_check(err, key->from.image) < 0 && err->status != EXIT_DAMAGED)
		return -1;
	if (!map_get(&definitions->function_ids, (uintptr_t)key->to.function) &&
	    split_parts_note_edge(err, &definitions->split_parts, key) < 0)
		return -1;
	if ((key->has_from && add_location(err, definitions, &key->from, &edge.from) < 0) ||
	    (key->has_to && add_location(err, definitions, &key->to, &edge.to) < 0))
		return -1;
	if (key->kind == EVENT_SAMPLE && add_stack(err, definitions, key->detail, &edge.detail) < 0)
		return -1;
	if (key->kind == EVENT_INSN && definitions->settings->options.disassembles &&
	    key->from.function)
		instruction_disassemble(code_address_bytes(&key->from, 0), key->from.address,
					key->mode, &text);
	if (key->kind == EVENT_GAP)
		edge_explain_gap(key, &text);
	if (text.size &&
	    (string_table_add(err, &definitions->catalog.strings, buffer_text(&text), &edge.text) <
		     0 ||
	     (key->kind == EVENT_GAP && warn_once(err, definitions, key, buffer_text(&text)) < 0)))
		return -1;
	return ARRAY_PUSH(err, &definitions->catalog.edges, edge);
}

int definitions_settle(struct error *err, struct definitions *definitions, uint32_t provisional_id,
		       uint32_t *ret)
{
	*ret = edge_registry_id(&definitions->edges, provisional_id);
	if (*ret)
		return 0;
	if (edge_registry_give_id(err, &definitions->edges, provisional_id, ret) < 0)
		return -1;
	return define_edge(err, definitions, edge_registry_key(&definitions->edges, *ret));
}

int definitions_add(struct error *err, struct definitions *definitions, const struct edge_key *key,
		    uint32_t *ret)
{
	if (edge_registry_enter(err, &definitions->edges, key, ret) < 0)
		return -1;
	return *ret & EDGE_IS_PROVISIONAL ? definitions_settle(err, definitions, *ret, ret) : 0;
}

int definitions_update_thread(struct error *err, struct definitions *definitions, uint32_t pid,
			      uint32_t tid, const char *name, const char *process_name,
			      uint32_t *id)
{
	struct catalog *catalog = &definitions->catalog;
	struct thread entry = { .pid = pid, .tid = tid };

	if (string_table_add(err, &catalog->strings, name, &entry.name) < 0 ||
	    string_table_add(err, &catalog->strings, process_name, &entry.process_name) < 0)
		return -1;
	if (!*id) {
		*id = (uint32_t)catalog->threads.count;
		return ARRAY_PUSH(err, &catalog->threads, entry);
	}
	if (memcmp(&catalog->threads.items[*id], &entry, sizeof(entry)) == 0)
		return 0;
	/* The gathered events happened under the old name, so they go first. */
	if (definitions->gathered.thread == *id && definitions_write_gathered(err, definitions) < 0)
		return -1;
	definitions_write_new(definitions);
	catalog->threads.items[*id] = entry;
	if (is_binary(definitions))
		catalog_write_thread(catalog, definitions->out, *id);
	return 0;
}

static int write_now(struct error *err, struct definitions *definitions, const struct batch *batch,
		     const uint32_t *checksum)
{
	size_t count = batch->header.event_count;
	struct span parts[] = {
		SPAN_OF(batch->header),
		{ (const uint8_t *)batch->events, count * sizeof(struct event) },
		batch->values,
		{ (const uint8_t *)batch->counts,
		  batch->counts ? count * sizeof(struct event_counts) : 0 },
	};

	definitions_write_new(definitions);
	if (!is_binary(definitions))
		return event_text_batch(err, &definitions->text, &definitions->catalog, batch,
					definitions->out);
	chunk_write_parts(definitions->out, CHUNK_EVENTS, parts, COUNT_OF(parts), checksum);
	return output_check(err, definitions->out);
}

int definitions_write_gathered(struct error *err, struct definitions *definitions)
{
	struct batch batch = { definitions->gathered,
			       (const struct event *)definitions->gathered_events.data,
			       buffer_span(&definitions->gathered_values), NULL };

	definitions->gathered.event_count = 0;
	definitions->gathered_events.size = definitions->gathered_values.size = 0;
	if (buffer_check(err, &definitions->gathered_events) < 0 ||
	    buffer_check(err, &definitions->gathered_values) < 0)
		return -1;
	return batch.header.event_count ? write_now(err, definitions, &batch, NULL) : 0;
}

static bool is_gathered(const struct definitions *definitions, const struct batch *batch)
{
	const struct edge *edge = &definitions->catalog.edges.items[batch->events[0].edge];

	return batch->header.event_count == 1 && !batch->counts &&
	       (edge->kind == EVENT_SAMPLE || edge->kind == EVENT_TIMED_CALL ||
		edge->flags & EDGE_NO_TRACE);
}

int definitions_write_batch(struct error *err, struct definitions *definitions,
			    const struct batch *batch, const uint32_t *checksum)
{
	struct batch_header *gathered = &definitions->gathered;
	const struct batch_header *header = &batch->header;
	uint64_t time = header->start_time + batch->events[0].time;
	bool fits = is_gathered(definitions, batch) && header->thread == gathered->thread &&
		    header->cpu == gathered->cpu && header->snapshot == gathered->snapshot &&
		    time - gathered->start_time <= UINT32_MAX &&
		    gathered->event_count < GATHERED_MOST;

	if (!fits && definitions_write_gathered(err, definitions) < 0)
		return -1;
	if (!is_gathered(definitions, batch))
		return write_now(err, definitions, batch, checksum);
	if (!gathered->event_count)
		*gathered = (struct batch_header){ time, header->thread, header->cpu,
						   .snapshot = header->snapshot };
	struct event event = { (uint32_t)(time - gathered->start_time), batch->events[0].edge };

	gathered->event_count++;
	gathered->value_count += header->value_count;
	buffer_append(&definitions->gathered_events, &event, sizeof(event));
	buffer_append(&definitions->gathered_values, batch->values.data, batch->values.size);
	return 0;
}
