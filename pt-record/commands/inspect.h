/* `pt-record info` and `pt-record verify`. argv[0] is the subcommand. */
#pragma once

#include "common/util/error.h"

int info_command(struct error *err, int argc, char **argv);
int verify_command(struct error *err, int argc, char **argv);
