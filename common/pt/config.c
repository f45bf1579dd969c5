#include "common/pt/config.h"

uint64_t ns_to_tsc(const struct tsc_conversion *conversion, uint64_t ns)
{
	if (!conversion->mult)
		return ns;
	int64_t since_zero = (int64_t)(ns - conversion->zero);

	if (since_zero <= 0)
		return 0;
	unsigned __int128 ticks =
		(((unsigned __int128)since_zero << conversion->shift) + conversion->mult - 1) /
		conversion->mult;

	return ticks > UINT64_MAX ? UINT64_MAX : (uint64_t)ticks;
}
