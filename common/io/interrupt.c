#include "common/io/interrupt.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

static bool enabled;

void interrupt_enable_deferral(void)
{
	enabled = true;
}

static void pass_interrupt(int signal_number)
{
	(void)signal_number;
}

void interrupt_outlive_first(void)
{
	static bool installed;
	struct sigaction action = { .sa_handler = pass_interrupt,
				    .sa_flags = SA_RESETHAND | SA_RESTART };
	struct sigaction before;

	if (!enabled || installed)
		return;
	installed = true;
	if (sigaction(SIGINT, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &action, NULL);
}
