#include "pt-record/hardware/hardware.h"

bool hardware_is_present(void)
{
	return false;
}

int hardware_engine_create(struct error *err, struct recorder *recorder, struct child *child,
			   const struct program_files *files, struct engine **ret)
{
	(void)recorder, (void)child, (void)files, (void)ret;
	return error_set(err, "the hardware engine is not written yet; use --engine software");
}
