#include "pt-record/trigger/jit_sites.h"

#include "common/jit/perf_map.h"
#include "common/jit/v8_marks.h"
#include "common/ptrec/capture.h"
#include "common/util/notice.h"
#include "pt-record/system/ledger.h"
#include "pt-record/system/process_memory.h"
#include "pt-record/trigger/hotspot_code.h"

/* Enough for a Python trampoline, and for HotSpot's check of the receiver's class. */
#define EXAMINED_CODE 96

static struct span before(struct cursor text, char end)
{
	const uint8_t *found = memchr(text.position, end, cursor_left(&text));

	return cursor_span(&text, found ? (size_t)(found - text.position) : cursor_left(&text));
}

static bool skip_through(struct cursor *text, char end)
{
	return cursor_take(text, before(*text, end).size + 1);
}

static bool is_python(struct span name)
{
	struct cursor text = cursor_over(name);

	return cursor_skip_prefix(&text, "py::");
}

static bool is_java(struct span name)
{
	return name.size && name.data[name.size - 1] == ')' && !memchr(name.data, ':', name.size);
}

static struct span function_name(struct span name)
{
	struct cursor text = cursor_over(name);

	if (cursor_skip_prefix(&text, "py::"))
		return before(text, ':');
	if (is_java(name)) {
		text = cursor_over(before(text, '('));
		if (before(text, ' ').size < cursor_left(&text))
			skip_through(&text, ' '); /* the type of the result */
		return cursor_rest(&text);
	}
	if (before(text, ':').size >= before(text, ' ').size || !skip_through(&text, ':'))
		return name;
	if (v8_marks_take(&text).is_for_running_loop)
		return name;
	return before(text, ' ');
}

static bool span_is(struct span span, const char *text)
{
	return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

/* True if `wanted` is the name, or the function's own name within it: "handle" in Python's
 * "py::handle:/a.py" and in Node's "JS:*handle /a.js:3:1", "App.handle" in the JVM's
 * "void App.handle(int)". */
static bool jit_name_matches(struct span name, const char *wanted)
{
	struct span function = function_name(name);

	return span_is(name, wanted) || span_is(function, wanted) ||
	       (is_python(name) && starts_with(wanted, "py::") &&
		span_is(function, wanted + strlen("py::")));
}

struct named_code {
	uint32_t pid;
	uint64_t address, size;
	struct span name;
};

static int add_site(struct error *err, struct jit_sites *sites, uint32_t pid, struct site site)
{
	struct jit_site added = { pid, .site = site };

	added.site.runtime = RUNTIME_JIT;
	return ARRAY_PUSH(err, &sites->live, added) < 0 ? -1
							: ARRAY_PUSH(err, &sites->changes, added);
}

/* All of Python's functions return to one address, so the trampoline's own return is far cheaper to
 * watch. It follows the call of the evaluator and one instruction that restores the stack. */
static uint32_t python_return(struct span code)
{
	const uint8_t *call = memmem(code.data, code.size, "\xff\xd1", 2);
	const uint8_t *ret =
		call ? memchr(call, 0xc3, code.size - (size_t)(call - code.data)) : NULL;

	return ret ? (uint32_t)(ret - code.data) : 0;
}

static int add_function(struct error *err, struct jit_sites *sites, struct target *target,
			const struct named_code *function)
{
	uint8_t bytes[EXAMINED_CODE];
	struct span code = { bytes, memory_read(function->pid, function->address, bytes,
						min_u64(function->size, sizeof(bytes))) };
	struct site site = { .address = function->address };
	uint32_t own_return = is_python(function->name) ? python_return(code) : 0;

	if (is_java(function->name) && !hotspot_is_entered(code))
		return 0;
	target->was_mapped = true;
	if (is_java(function->name)) {
		uint32_t prologue = hotspot_verified_entry(code);

		site = site_of_function(function->address + prologue, CONVENTION_HOTSPOT);
		site.prologue = prologue;
	}
	site.role = target->role;
	if (site.role == SITE_ENTRY && target->is_timed && own_return) {
		site.has_all_returns = true;
		if (add_site(err, sites, function->pid,
			     (struct site){ function->address + own_return, .role = SITE_RET }) < 0)
			return -1;
	}
	if (add_site(err, sites, function->pid, site) < 0)
		return -1;
	ARRAY_LAST(&sites->live).is_live_java = is_java(function->name);
	return 0;
}

static int note_code(struct error *err, struct jit_sites *sites, struct target *target,
		     const struct named_code *code)
{
	for (size_t i = sites->live.count; i-- > 0;) {
		struct jit_site old = sites->live.items[i];

		if (old.pid != code->pid || old.site.address - code->address >= code->size)
			continue;
		old.is_gone = true;
		ARRAY_REMOVE(&sites->live, i, 1);
		if (ARRAY_PUSH(err, &sites->changes, old) < 0)
			return -1;
	}
	for (; target; target = target->until) {
		if (target->kind != TARGET_SYMBOL || target->found_at_start ||
		    !jit_name_matches(code->name, target->name))
			continue;
		return add_function(err, sites, target, code);
	}
	return 0;
}

static int note_move(struct error *err, struct jit_sites *sites, uint32_t pid,
		     const struct jitdump_code *move)
{
	ARRAY_EACH(live, &sites->live) {
		struct jit_site old = *live;

		if (live->pid != pid || live->site.address - move->moved_from >= move->size)
			continue;
		old.is_gone = true;
		live->site.address += move->address - move->moved_from;
		if (ARRAY_PUSH(err, &sites->changes, old) < 0 ||
		    ARRAY_PUSH(err, &sites->changes, *live) < 0)
			return -1;
	}
	return 0;
}

/* The JVM writes its map all at once, so a method that the map lacks will not come later. */
static void tell_of_missing_methods(struct target *target)
{
	for (; target; target = target->until) {
		if (target->awaits_jvm_map && !target->was_mapped)
			notice("the JVM's map has no live code for %s%s", target->name,
			       target_remedy(target));
		target->awaits_jvm_map = false;
	}
}

int jit_sites_search(struct error *err, struct jit_sites *sites, struct target *target,
		     struct jit_search *search, uint32_t kind, uint32_t pid, struct span piece)
{
	struct perf_map_entry entry;
	struct jitdump_code record;
	size_t bad_lines = 0;

	if (search->dump.malformed)
		return 0;
	buffer_append(&search->unfinished, piece.data, piece.size);

	struct cursor rest = cursor_over(buffer_span(&search->unfinished));

	while (kind == ATTACHMENT_PERF_MAP && perf_map_next(&rest, &entry, &bad_lines)) {
		struct named_code code = { pid, entry.start, entry.size, entry.name };

		if (note_code(err, sites, target, &code) < 0)
			return -1;
	}
	while (kind == ATTACHMENT_JITDUMP && jitdump_next(&search->dump, &rest, &record)) {
		struct named_code code = { pid,
					   record.address,
					   record.size,
					   { (const uint8_t *)record.name, strlen(record.name) } };

		if ((record.moved_from ? note_move(err, sites, pid, &record)
				       : note_code(err, sites, target, &code)) < 0)
			return -1;
	}
	if (kind == ATTACHMENT_PERF_MAP && !cursor_left(&rest))
		tell_of_missing_methods(target);
	buffer_drop_front(&search->unfinished, search->unfinished.size - cursor_left(&rest));
	return buffer_check(err, &search->unfinished);
}

void jit_sites_check(struct jit_sites *sites, uint64_t time)
{
	ARRAY_EACH(live, &sites->live) {
		uint8_t first;

		if (!live->is_live_java ||
		    hotspot_is_entered((struct span){
			    &first, memory_read(live->pid, live->site.address, &first, 1) }))
			continue;
		live->is_live_java = false;
		ledger_lose_between(LOSS_TRIGGER_SITES, 1, sites->checked_at, UINT64_MAX);
		notice("the JVM has given up its compiled code of the trigger, so later calls are not seen; run `jcmd %u Compiler.perfmap` once it has compiled the method again",
		       live->pid);
	}
	sites->checked_at = time;
}

void jit_sites_forget_process(struct jit_sites *sites, uint32_t pid)
{
	for (size_t i = sites->live.count; i-- > 0;) {
		if (sites->live.items[i].pid == pid)
			ARRAY_REMOVE(&sites->live, i, 1);
	}
}

void jit_sites_free(struct jit_sites *sites)
{
	array_free(&sites->live);
	array_free(&sites->changes);
}
