#include "pt-export/stacks/stack.h"

size_t find_return(const struct frame *frames, size_t lowest, size_t count, uint64_t address)
{
	for (size_t i = count; address && i-- > lowest;)
		if (frames[i].return_address == address && !(frames[i].flags & FRAME_KERNEL_ENTRY))
			return chain_root(frames, i);
	return NO_FRAME;
}

size_t find_landing_pad(const struct catalog *catalog, const struct frame *frames, size_t lowest,
			size_t count, uint64_t address)
{
	for (size_t i = count; address && i-- > lowest;)
		if (catalog->edges.items[frames[i].edge].landing_pad == address)
			return i;
	return NO_FRAME;
}

size_t find_function(const struct frame *frames, size_t lowest, size_t count, uint32_t function)
{
	for (size_t i = count; function && i-- > lowest;)
		if (frames[i].function == function)
			return i;
	return NO_FRAME;
}

size_t stack_unwind_limit(const struct stack *stack)
{
	size_t index = stack->frames.count - 1;

	if (!stack->kernel_entry)
		return stack->floor;
	while (!(stack->frames.items[index].flags & FRAME_KERNEL_ENTRY))
		index--;
	return index;
}
