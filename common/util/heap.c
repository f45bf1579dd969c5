#include "common/util/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include "common/util/base.h"

#define HUGE_PAGE_SIZE (2 * MIB)
/* glibc never puts a block of 32 MiB or more on its heap. */
#define HUGE_SIZE (28 * MIB)

void heap_prefer_huge_pages(void)
{
	static void *volatile filler;

	/* This fails under another allocator, such as a sanitizer's. */
	if (filler || !mallopt(M_MMAP_THRESHOLD, HUGE_SIZE + 2 * HUGE_PAGE_SIZE) ||
	    !mallopt(M_TRIM_THRESHOLD, 2 * HUGE_SIZE))
		return;
	uint8_t *block = malloc(HUGE_PAGE_SIZE + HUGE_SIZE);

	if (!block)
		return;
	size_t unaligned = HUGE_PAGE_SIZE - (uintptr_t)block % HUGE_PAGE_SIZE;

	madvise(block + unaligned, HUGE_SIZE, MADV_HUGEPAGE);
	/* Free all of the block but the part before the first huge page, so that later allocations
	 * start at that page. */
	filler = realloc(block, unaligned) ?: block;
}
