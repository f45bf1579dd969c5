/* The USDT probes that <sys/sdt.h> describes in a file's .note.stapsdt section. */
#pragma once

#include "common/elf/elf_file.h"
#include "pt-record/trigger/site.h"

struct usdt_probe {
	const char *provider, *name; /* owned by the ELF file */
	struct site site; /* its address is a link-time one */
};

typedef ARRAY(struct usdt_probe) usdt_list;

/* True for PROVIDER:NAME. */
bool usdt_is_name(const char *text);
/* A dash in `text` also stands for two underscores, as in DTrace. */
bool usdt_is_named(const struct usdt_probe *probe, const char *text);
/* Adds the file's probes. A damaged note is skipped. */
int usdt_load(struct error *err, const struct elf_file *file, usdt_list *probes);
