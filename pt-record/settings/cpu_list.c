#include "pt-record/settings/cpu_list.h"

#include <ctype.h>

#define CPU_LIMIT 8192 /* the most that Linux can be built for */

int cpu_list_parse(struct error *err, const char *text, id_list *cpus)
{
	for (char *at = (char *)text; isdigit((unsigned char)*at); at++) {
		unsigned long first = strtoul(at, &at, 10), last = first;

		if (at[0] == '-' && isdigit((unsigned char)at[1]))
			last = strtoul(at + 1, &at, 10);
		if (last < first || last >= CPU_LIMIT)
			return 0;
		for (uint32_t cpu = (uint32_t)first; cpu <= last; cpu++) {
			if (!id_list_has(cpus, cpu) && ARRAY_PUSH(err, cpus, cpu) < 0)
				return -1;
		}
		if (*at != ',')
			return !*at || strcmp(at, "\n") == 0;
	}
	return 0;
}
