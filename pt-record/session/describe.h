/* The parts of a recording's header that do not depend on the engine. */
#pragma once

#include <sys/utsname.h>

#include "pt-record/recording/recorder.h"

/* Owns the header's strings. */
struct description {
	struct buffer command, span_name;
	struct utsname system;
};

/* `named` are the processes that were attached to, without their workers. */
int describe_recording(struct error *err, struct recorder *recorder, const id_list *named,
		       struct description *ret);
void description_free(struct description *description);
