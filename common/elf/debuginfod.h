/* Downloads programs and debug files from the servers in DEBUGINFOD_URLS. The client library is
 * loaded only when it is needed: with curl and TLS behind it, it takes longer to load than most
 * runs take. This file is separate from the resolver so that a static pt-record need not link
 * dlopen. */
#pragma once

#include "common/elf/resolver.h"

/* Safe from any thread. Returns NULL if no server has the file. */
struct elf_file *debuginfod_fetch(const struct resolver *resolver,
				  const struct wanted_file *wanted);
