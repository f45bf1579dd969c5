#include "common/util/pages.h"

#include <sys/mman.h>

int pages_grow(struct error *err, void *items_field, size_t *capacity, size_t wanted,
	       size_t item_size)
{
	size_t new_capacity = max_u64(wanted, max_u64(*capacity * 2, 64 * KIB / item_size));
	size_t size = new_capacity * item_size;
	void *items;

	memcpy(&items, items_field, sizeof(items));
	items = items ? mremap(items, *capacity * item_size, size, MREMAP_MAYMOVE)
		      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
	if (items == MAP_FAILED)
		return error_memory(err);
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
