#include "pt-record/engines/instrument/hooked_file.h"

#include "common/arch/hook_sites.h"
#include "common/elf/symbols.h"
#include "common/elf/unwind_index.h"
#include "common/util/sort.h"

#define LONGEST_JUMP 8
#define XRAY_SLED_SIZE 11
#define XRAY_ENTRY_SIZE 32

enum xray_kind {
	XRAY_RETURN = 1,
	XRAY_TAIL_CALL
};

struct note {
	uint32_t version;
	uint64_t module, stubs;
};

static bool find_note(const struct elf_file *file, struct note *ret)
{
	struct elf_section section;

	if (file->is_32_bit || !elf_find_section(file, ".note." HOOKS_NOTE_NAME, &section))
		return false;

	struct cursor note = cursor_over(section.bytes);
	uint32_t name_size = cursor_u32(&note);

	cursor_u32(&note);
	ret->version = cursor_u32(&note);
	cursor_take(&note, (name_size + UINT64_C(3)) & ~UINT64_C(3));

	uint64_t here = section.header.sh_addr + section.bytes.size - cursor_left(&note);

	ret->module = here + (uint64_t)(int32_t)cursor_u32(&note);
	ret->stubs = here + sizeof(uint32_t) + (uint64_t)(int32_t)cursor_u32(&note);
	return !note.overrun;
}

bool file_has_hooks(const struct elf_file *file)
{
	return find_note(file, &(struct note){ 0 });
}

void hooked_file_destroy(struct hooked_file *hooked)
{
	if (!hooked)
		return;
	ARRAY_EACH(function, &hooked->functions)
		free(function->symbol);
	array_free(&hooked->functions);
	array_free(&hooked->sites);
	array_free(&hooked->switched_off);
	free(hooked);
}

/* ---- Sites */

static int add_site(struct error *err, struct hooked_file *hooked, const struct elf_file *file,
		    struct hook_site site)
{
	struct cursor bytes = cursor_over(elf_bytes_at(file, site.address, SITE_SIZE));
	uint64_t next = site.address + SITE_SIZE;
	int64_t distance;

	if (site.address < hooked->text || site.address + SITE_SIZE >= hooked->text_end ||
	    !cursor_read(&bytes, site.bytes, SITE_SIZE))
		return 0;
	if (site.hook == HOOK_TAIL_CALL &&
	    starts_with_jump(elf_bytes_at(file, next, LONGEST_JUMP), &distance) && distance)
		site.tail_callee = next + (uint64_t)distance;
	return ARRAY_PUSH(err, &hooked->sites, site);
}

/* The instruction after the site must fit too, so that no constant in other code is taken for a
 * site. */
static int find_gcc_exits(struct error *err, struct hooked_file *hooked,
			  const struct elf_file *file, struct span text)
{
	for (const uint8_t *at = text.data, *end = at + text.size;
	     (at = memmem(at, (size_t)(end - at), GCC_EXIT_SITE, SITE_SIZE)); at += SITE_SIZE) {
		struct hook_site site = { .address = hooked->text + (uint64_t)(at - text.data) };
		struct span next = elf_bytes_at(file, site.address + SITE_SIZE, LONGEST_JUMP);
		struct cursor code = cursor_over(next);

		cursor_skip_prefix(&code, "\xf3");
		if (cursor_u8(&code) == 0xc3)
			site.hook = HOOK_RETURN;
		/* An inline retpoline begins with a call. */
		else if (starts_with_jump(next, &(int64_t){ 0 }) ||
			 (next.size && *next.data == CALL_OPCODE))
			site.hook = HOOK_TAIL_CALL;
		if (site.hook && add_site(err, hooked, file, site) < 0)
			return -1;
	}
	return 0;
}

static int find_xray_exits(struct error *err, struct hooked_file *hooked,
			   const struct elf_file *file)
{
	struct elf_section map;

	if (!elf_find_section(file, "xray_instr_map", &map))
		return 0;
	for (size_t offset = 0; offset < map.bytes.size; offset += XRAY_ENTRY_SIZE) {
		struct cursor entry = cursor_within(map.bytes, offset, XRAY_ENTRY_SIZE);
		uint64_t sled = map.header.sh_addr + offset + cursor_u64(&entry);

		cursor_u64(&entry); /* its function */

		uint8_t kind = cursor_u8(&entry);
		struct cursor code = cursor_over(elf_bytes_at(file, sled, XRAY_SLED_SIZE));
		struct hook_site site = { 0 };

		if (kind == XRAY_RETURN && cursor_skip_prefix(&code, "\xc3"))
			site = (struct hook_site){ sled, .form = FORM_RETURN_SLED, HOOK_RETURN };
		if (kind == XRAY_TAIL_CALL && cursor_skip_prefix(&code, "\xeb\x09\x66\x0f\x1f\x84"))
			site = (struct hook_site){ sled + XRAY_SLED_SIZE - SITE_SIZE,
						   .form = FORM_JUMP_SLED, HOOK_TAIL_CALL };
		if (site.address && add_site(err, hooked, file, site) < 0)
			return -1;
	}
	return 0;
}

static int add_leaps(struct error *err, struct hooked_file *hooked, const struct elf_file *file)
{
	for (uint64_t i = 0; i < LEAP_COUNT; i++) {
		struct hook_site site = { hooked->stubs + HOOK_COUNT * STUB_SIZE + i * LEAP_SIZE +
						  LONGEST_HOOKED_ENTRY - SITE_SIZE,
					  .hook = HOOK_LEAP };

		if (add_site(err, hooked, file, site) < 0)
			return -1;
	}
	return 0;
}

static int compare_sites(const void *a, const void *b)
{
	return compare_u64(((const struct hook_site *)a)->address,
			   ((const struct hook_site *)b)->address);
}

/* Finds bytes that only look like a call of a stub. The runtime must skip them, since it recognises
 * the sites that are on by their calls alone. */
static int find_lookalikes(struct error *err, struct hooked_file *hooked,
			   const struct elf_file *file, struct span text)
{
	size_t count = 0;

	for (const uint8_t *at = text.data, *end = at + text.size;
	     (at = memchr(at, CALL_OPCODE, (size_t)(end - at))); at++) {
		uint64_t offset = (uint64_t)(at - text.data);
		struct cursor distance = cursor_within(text, offset + 1, sizeof(int32_t));
		uint64_t callee = hooked->text + offset + SITE_SIZE +
				  (uint64_t)(int32_t)cursor_u32(&distance);

		if (callee - hooked->stubs >= HOOK_COUNT * STUB_SIZE ||
		    (callee - hooked->stubs) % STUB_SIZE)
			continue;
		if (count == MOST_LOOKALIKES)
			return error_set(err, "%s calls the hooks by itself", file->name);
		hooked->lookalikes[count++] = hooked->text + offset;
	}
	return 0;
}

/* ---- Functions */

static int compare_starts(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;

	return compare_u64(left->start, right->start) ?: compare_u64(!left->name, !right->name);
}

/* A stripped file still lists the starts of its functions, for unwinding. */
static int list_starts(struct error *err, const struct elf_file *file, symbol_list *ret)
{
	struct unwind_index index = unwind_index_of(file);

	if (symbols_load(err, file, ret) < 0)
		return -1;
	for (uint64_t start; unwind_index_next(&index, &start);) {
		if (ARRAY_PUSH(err, ret, (struct symbol){ .start = start }) < 0)
			return -1;
	}
	ARRAY_SORT(ret, compare_starts);
	return 0;
}

static int add_function(struct error *err, struct hooked_file *hooked, const struct elf_file *file,
			const struct symbol *symbol)
{
	size_t offset, sites_before = hooked->sites.count;

	if (!starts_with_hook_site(elf_bytes_at(file, symbol->start, LONGEST_HOOKED_ENTRY),
				   &offset))
		return 0;
	if (add_site(err, hooked, file, (struct hook_site){ .address = symbol->start + offset }) <
	    0)
		return -1;
	if (hooked->sites.count == sites_before)
		return 0;
	if (ARRAY_PUSH(err, &hooked->functions,
		       (struct hooked_function){ symbol->start, .end = hooked->text_end }) < 0)
		return -1;
	if (symbol->name && !(ARRAY_LAST(&hooked->functions).symbol = strdup(symbol->name)))
		return error_memory(err);
	return 0;
}

static int find_functions(struct error *err, struct hooked_file *hooked,
			  const struct elf_file *file)
{
	AUTO(array_free) symbol_list starts = { 0 };

	if (list_starts(err, file, &starts) < 0)
		return -1;
	ARRAY_EACH(symbol, &starts) {
		if (symbol != starts.items && symbol[-1].start == symbol->start)
			continue;
		if (hooked->functions.count && symbol->start < ARRAY_LAST(&hooked->functions).end)
			ARRAY_LAST(&hooked->functions).end = symbol->start;
		if (add_function(err, hooked, file, symbol) < 0)
			return -1;
	}
	return 0;
}

struct hooked_function *hooked_function_at(const struct hooked_file *hooked, uint64_t address)
{
	size_t count = ARRAY_COUNT_UP_TO(&hooked->functions, address);

	return count && address < hooked->functions.items[count - 1].end
		       ? &hooked->functions.items[count - 1]
		       : NULL;
}

static enum hook of_trigger(enum hook hook)
{
	return hook < HOOK_TRIGGER_ENTRY ? hook + HOOK_TRIGGER_ENTRY : hook;
}

/* An exit that is in no function is in some function's cold part, which may be the trigger's. */
static void share_out_sites(struct hooked_file *hooked)
{
	ARRAY_SORT(&hooked->sites, compare_sites);
	ARRAY_EACH(site, &hooked->sites) {
		struct hooked_function *function = hooked_function_at(hooked, site->address);

		if (!function)
			site->hook = of_trigger(site->hook);
		else if (!function->site_count++)
			function->first_site = (size_t)(site - hooked->sites.items);
	}
}

int hooked_file_read(struct error *err, const struct elf_file *file, struct hooked_file **ret)
{
	struct note note;

	*ret = NULL;
	if (!find_note(file, &note))
		return 0;
	if (note.version != HOOKS_VERSION)
		return error_set(
			err,
			"%s was built for another version of the instrument engine; link it again, or record with that version",
			file->name);

	AUTO(hooked_file_destroyp) struct hooked_file *hooked = calloc(1, sizeof(*hooked));

	if (!hooked)
		return error_memory(err);
	hooked->module = note.module;
	hooked->stubs = note.stubs;
	ARRAY_EACH(segment, &file->segments) {
		if (segment->p_type != PT_LOAD ||
		    note.stubs - segment->p_vaddr >= segment->p_filesz)
			continue;
		hooked->text = segment->p_vaddr;
		hooked->text_offset = segment->p_offset;
		hooked->text_end =
			hooked->text + elf_bytes_at(file, hooked->text, segment->p_filesz).size;
	}

	struct span text = elf_bytes_at(file, hooked->text, hooked->text_end - hooked->text);

	if (!text.size)
		return 0;
	if (find_functions(err, hooked, file) < 0 || find_gcc_exits(err, hooked, file, text) < 0 ||
	    find_xray_exits(err, hooked, file) < 0 || add_leaps(err, hooked, file) < 0 ||
	    find_lookalikes(err, hooked, file, text) < 0)
		return -1;
	share_out_sites(hooked);
	*ret = TAKE(hooked);
	return 0;
}

/* ---- The trigger */

/* A call lasts until the last of its tail calls returns, so their hooks must stay on too. */
static int pin_tail_callees(struct error *err, struct hooked_file *hooked,
			    struct hooked_function *trigger)
{
	AUTO(array_free) ARRAY(struct hooked_function *) reached = { 0 };
	int fit = TRIGGER_FITS;

	if (ARRAY_PUSH(err, &reached, trigger) < 0)
		return -1;
	for (size_t next = 0; next < reached.count; next++) {
		const struct hooked_function *caller = reached.items[next];

		for (size_t i = 0; i < caller->site_count; i++) {
			uint64_t address = hooked->sites.items[caller->first_site + i].tail_callee;
			struct hooked_function *callee = hooked_function_at(hooked, address);

			fit = address && !callee ? TRIGGER_LEAVES_HOOKS : fit;
			hooked->trigger_jumps_back |= callee == trigger;
			if (!callee || callee->is_pinned)
				continue;
			callee->is_pinned = true;
			if (ARRAY_PUSH(err, &reached, callee) < 0)
				return -1;
		}
	}
	return fit;
}

int hooked_file_set_trigger(struct error *err, struct hooked_file *hooked, const struct site *place,
			    bool times_calls)
{
	uint64_t address = hooked ? place->address - hooked->text_offset + hooked->text : 0;
	struct hooked_function *function = hooked ? hooked_function_at(hooked, address) : NULL;

	if (!function)
		return TRIGGER_HAS_NO_HOOK;

	struct hook_site *sites = &hooked->sites.items[function->first_site];
	enum hook hook = place->role == SITE_UNTIL ? HOOK_UNTIL : HOOK_TRIGGER_ENTRY;

	function->is_pinned = true;
	if (address != function->start || (sites->hook != HOOK_ENTRY && sites->hook != hook))
		return TRIGGER_HAS_NO_HOOK;
	sites->hook = hook;
	if (place->role != SITE_ENTRY || !times_calls)
		return TRIGGER_FITS;
	for (size_t i = 1; i < function->site_count; i++)
		sites[i].hook = of_trigger(sites[i].hook);
	return pin_tail_callees(err, hooked, function);
}
