#include "pt-export/analysis/system_code.h"

bool is_system_code(const struct labels *labels, const struct label *label)
{
	static const char *const objects[] = {
		"libc.so",  "libc-", "libm.so",	    "libpthread",  "libstdc++", "libc++",
		"libgcc_s", "ld-",   "libjemalloc", "libtcmalloc", "[kernel]",	"[vdso]",
	};
	const char *object = path_last_part(labels_text(labels, label->object));

	for (size_t i = 0; i < COUNT_OF(objects); i++)
		if (starts_with(object, objects[i]))
			return true;
	return label->kind != LABEL_FUNCTION;
}

bool is_kernel_code(const struct labels *labels, const struct label *label)
{
	return strcmp(labels_text(labels, label->object), "[kernel]") == 0;
}
