/* The names of the running kernel's functions, for the kernel frames of samples. */
#pragma once

#include "pt-record/recording/engine.h"

/* If they are hidden, there is a notice. */
int kernel_symbols_save(struct error *err, struct recorder *recorder);
