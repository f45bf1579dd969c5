/* `pt-record check`: can this machine trace, and if not why. argv[0] is the subcommand. */
#pragma once

#include "common/util/error.h"

int check_command(struct error *err, int argc, char **argv);
