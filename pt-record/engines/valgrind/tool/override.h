/* SPDX-License-Identifier: GPL-2.0-or-later */
/* For what the tool interface does not offer. The linker sends the core's calls of each function
 * that is overridden to its __wrap_ twin, except calls from the file that defines it. build.mk
 * reads the names from the lines that start with this macro. */
#pragma once

#define OVERRIDE(type, name, ...)        \
	type __real_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)
