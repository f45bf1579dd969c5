/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "pt-record/engines/valgrind/tool/code.h"

#include <pub_tool_aspacemgr.h>
#include <pub_tool_hashtable.h>

#include "pt-record/engines/valgrind/tool/channel.h"
#include "pt-record/engines/valgrind/tool/code_ranges.h"
#include "pt-record/engines/valgrind/tool/threads.h"
#include "pt-record/engines/valgrind/tool/triggers.h"

struct page {
	VgHashNode node; /* keyed by address */
	UChar sent[VKI_PAGE_SIZE];
	UChar has_run[VKI_PAGE_SIZE / 8];
};

/* The bounds of this tool's own text, of which Valgrind lends the program a page. */
extern const char __executable_start[], etext[];

extern void VG_(discard_translations)(Addr start, ULong size, const HChar *who);
extern Addr VG_(brk_base), VG_(brk_limit);

static VgHashTable *pages;
static Bool announces_new_code;

static void receive_reply(struct mapping_reply *reply)
{
	channel_receive(reply);
	triggers_take_reply(reply);
	announces_new_code = reply->wants_new_code;
}

static void announce(Addr start, SizeT size, Bool writable)
{
	const NSegment *segment = VG_(am_find_nsegment)(start);
	const HChar *path = segment ? VG_(am_get_filename)(segment) : NULL;
	struct message message = {
		.type = MESSAGE_MAPPING,
		.time = threads_stamp_code(code_ranges_states(start, size) != NEVER_CODE),
		.mapping = { .start = start,
			     .size = size,
			     .protection = VKI_PROT_READ | VKI_PROT_EXEC |
					   (writable ? VKI_PROT_WRITE : 0) },
	};
	struct mapping_reply reply;

	if (path) {
		message.mapping.offset = segment->offset + (start - segment->start);
		message.mapping.device = segment->dev;
		message.mapping.inode = segment->ino;
	} else {
		path = "//anon";
	}
	channel_send(&message, path, VG_(strlen)(path));
	receive_reply(&reply);
	code_ranges_change(start, size, ~0U,
			   reply.has_image && !writable ? CODE_IN_IMAGE : CODE_IN_MEMORY);
}

static void unmapped(Addr start, SizeT size)
{
	if (!size || !(code_ranges_states(start, size) & (CODE_IN_IMAGE | CODE_IN_MEMORY)))
		return;
	code_ranges_change(start, size, CODE_IN_IMAGE | CODE_IN_MEMORY, FORMER_CODE);
	triggers_remove_range(start, size);
	VG_(HT_ResetIter)(pages);
	for (struct page *page; (page = VG_(HT_Next)(pages));) {
		if (page->node.key - start < size) {
			VG_(HT_remove_at_Iter)(pages);
			VG_(free)(page);
		}
	}
}

static void mapped(Addr start, SizeT size, Bool readable, Bool writable, Bool executable,
		   ULong debug_info)
{
	(void)readable, (void)debug_info;
	unmapped(start, size);
	if (executable && size)
		announce(start, size, writable);
}

static void mapped_at_start(Addr start, SizeT size, Bool readable, Bool writable, Bool executable,
			    ULong debug_info)
{
	const NSegment *segment = VG_(am_find_nsegment)(start);
	Bool is_ours = start >= (Addr)__executable_start && start < (Addr)etext;

	/* Valgrind makes the heap executable, which the kernel does not. */
	if (segment && segment->kind == SkFileC && !is_ours)
		mapped(start, size, readable, writable, executable, debug_info);
}

/* A file's code has become writable. Its translations do not check for changes, so they must be
 * made again. */
static void expect_patches(Addr start, SizeT size)
{
	code_ranges_change(start, size, CODE_IN_IMAGE, CODE_IN_MEMORY);
	VG_(discard_translations)(start, size, "pt-record");
}

static void protection_changed(Addr start, SizeT size, Bool readable, Bool writable,
			       Bool executable)
{
	if (!size)
		return;
	if (executable && code_ranges_states(start, size) & (NEVER_CODE | FORMER_CODE))
		mapped(start, size, readable, True, True, 0);
	else if (writable && code_ranges_states(start, size) & CODE_IN_IMAGE)
		expect_patches(start, size);
}

static void moved(Addr from, Addr to, SizeT size)
{
	const NSegment *segment = VG_(am_find_nsegment)(to);

	(void)from;
	mapped(to, size, True, True, segment && segment->hasX, 0);
}

static void send_page(const struct page *page, Bool replaces_code)
{
	struct message message = { .type = MESSAGE_CODE,
				   .time = threads_stamp_code(replaces_code),
				   .address = page->node.key };

	struct mapping_reply reply;

	channel_send(&message, page->sent, sizeof(page->sent));
	receive_reply(&reply);
}

/* The page is as it was sent, but its code may have been given the trigger's name since. */
static void ask_for_triggers(void)
{
	struct message message = { .type = MESSAGE_CODE, .time = threads_stamp_code(False) };
	struct mapping_reply reply;

	channel_send(&message, NULL, 0);
	receive_reply(&reply);
}

/* Code that is only added to a page need not wait for the threads that are ahead in time. */
static Bool changed_where_it_ran(const struct page *page)
{
	const UChar *now = (const UChar *)page->node.key;

	for (UInt i = 0; i < VKI_PAGE_SIZE; i++)
		if (now[i] != page->sent[i] && page->has_run[i / 8] >> i % 8 & 1)
			return True;
	return False;
}

/* A fiber's stack is not its thread's own, so the mapping that a stack pointer is in counts too. */
static Bool is_stack_or_heap(Addr base)
{
	Addr stack_pointer, top;
	ThreadId id;

	VG_(thread_stack_reset_iter)(&id);
	while (VG_(thread_stack_next)(&id, &stack_pointer, &top)) {
		if ((base <= top && top - base < VG_(thread_get_stack_size)(id)) ||
		    VG_(am_find_nsegment)(stack_pointer) == VG_(am_find_nsegment)(base))
			return True;
	}
	return base + VKI_PAGE_SIZE > VG_(brk_base) && base < VG_(brk_limit);
}

/* Of a stack or the heap, only the instructions themselves are sent, such as the trampoline of a
 * nested function. Any other page is sent whole, which spares a message for each new block. */
static void will_run_in_page(Addr base, UInt offset, UInt size)
{
	struct page *page = VG_(HT_lookup)(pages, base);
	Bool is_new = !page;

	if (is_new) {
		page = VG_(calloc)("page", 1, sizeof(*page));
		page->node.key = base;
		VG_(HT_add_node)(pages, page);
	}
	if (is_new || VG_(memcmp)(page->sent + offset, (const void *)(base + offset), size) != 0) {
		const NSegment *segment = VG_(am_find_nsegment)(base);
		Bool replaces = is_new ? segment->kind == SkFileC : changed_where_it_ran(page);

		if (is_stack_or_heap(base))
			VG_(memcpy)(page->sent + offset, (const void *)(base + offset), size);
		else
			VG_(memcpy)(page->sent, (const void *)base, VKI_PAGE_SIZE);
		send_page(page, replaces);
	} else if (announces_new_code) {
		ask_for_triggers();
	}
	for (UInt i = offset; i < offset + size; i++)
		page->has_run[i / 8] |= 1 << i % 8;
}

void code_will_run(Addr start, SizeT size)
{
	if (!size || code_ranges_states(start, size) == CODE_IN_IMAGE)
		return;
	while (size) {
		UInt offset = start % VKI_PAGE_SIZE;
		UInt part = size < VKI_PAGE_SIZE - offset ? size : VKI_PAGE_SIZE - offset;

		will_run_in_page(start - offset, offset, part);
		start += part;
		size -= part;
	}
}

/* The child keeps its parent's translations, so it would never send their pages. */
void code_after_fork(void)
{
	VG_(HT_ResetIter)(pages);
	for (const struct page *page; (page = VG_(HT_Next)(pages));)
		send_page(page, False);
}

void code_init(void)
{
	pages = VG_(HT_construct)("code pages");
	VG_(track_new_mem_startup)(mapped_at_start);
	VG_(track_new_mem_mmap)(mapped);
	VG_(track_change_mem_mprotect)(protection_changed);
	VG_(track_copy_mem_remap)(moved);
	VG_(track_die_mem_munmap)(unmapped);
}
