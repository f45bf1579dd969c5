#include "common/jit/v8_marks.h"

struct v8_marks v8_marks_take(struct cursor *name)
{
	static const char signs[] = "~^+*";
	static const char *const tiers[] = { "interpreted", "baseline", "maglev", "optimized" };
	struct cursor rest = *name;
	bool is_for_running_loop = cursor_skip_prefix(&rest, "o");
	const char *sign = memchr(signs, cursor_u8(&rest), COUNT_OF(tiers));

	if (!sign)
		return (struct v8_marks){ 0 };
	cursor_skip_prefix(&rest, "'"); /* the code is specialised for one closure */
	*name = rest;
	return (struct v8_marks){ tiers[sign - signs], is_for_running_loop };
}
