#include "common/util/pages.h"

#include <sys/mman.h>

int pages_grow(struct error *err, void *items_field, size_t *capacity, size_t wanted,
	       size_t item_size)
{
	size_t new_capacity = max_u64(wanted, max_u64(*capacity * 2, 64 * KIB / item_size));
	size_t size = new_capacity * item_size;
	/* Old pages move into a new mapping, because TSan follows mmap but not mremap. */
	void *items = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *old;

	memcpy(&old, items_field, sizeof(old));
	if (items == MAP_FAILED)
		return error_memory(err);
	if (old && mremap(old, *capacity * item_size, size, MREMAP_MAYMOVE | MREMAP_FIXED, items) ==
			   MAP_FAILED)
		return error_memory(err); /* the kernel may have unmapped `items` already */
	madvise(items, size, MADV_HUGEPAGE);
	memcpy(items_field, &items, sizeof(items));
	*capacity = new_capacity;
	return 0;
}

void pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, size);
}
