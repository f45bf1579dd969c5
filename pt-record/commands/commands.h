/* The subcommands that convert recordings and tend a store. argv[0] is the subcommand. */
#pragma once

#include "common/util/error.h"

int pack_command(struct error *err, int argc, char **argv);
int unpack_command(struct error *err, int argc, char **argv);
int prune_command(struct error *err, int argc, char **argv);
