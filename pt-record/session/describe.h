/* The parts of a recording's header that do not depend on the engine. */
#pragma once

#include <sys/utsname.h>

#include "pt-record/recording/recorder.h"

/* Owns the header's strings. */
struct description {
	struct buffer command, span_name;
	struct utsname system;
};

int describe_recording(struct error *err, struct recorder *recorder, struct description *ret);
void description_free(struct description *description);
