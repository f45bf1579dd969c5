#include "pt-record/session/signals.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "pt-record/system/clock.h"

/* timeout(1) sends its signal twice at once: to the process, and to its group. */
#define ECHO_MS 5

int signals_catch(struct error *err, struct signals *signals, struct child *child)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGUSR2, SIGCHLD };
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(caught); i++)
		sigaddset(&set, caught[i]);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
		sigdelset(&set, SIGHUP); /* under nohup */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, &child->signal_mask);
	*signals = (struct signals){ signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), child,
				     .give_up_time = UINT64_MAX };
	return signals->fd < 0 ? error_errno(err, "cannot wait for signals") : 0;
}

/* Returns how many of the signals were requests to end. */
static unsigned read_pending(struct signals *signals)
{
	const struct child *child = signals->child;
	struct signalfd_siginfo signal;
	unsigned count = 0;

	while (read(signals->fd, &signal, sizeof(signal)) == sizeof(signal)) {
		signals->wants_snapshot |= signal.ssi_signo == SIGUSR2;
		if (signal.ssi_signo == SIGUSR2 || signal.ssi_signo == SIGCHLD)
			continue;
		signals->last = (int)signal.ssi_signo;
		count++;
		/* The terminal sends its signals to the command as well. */
		if (child->released && !child->ended && signal.ssi_code != SI_KERNEL)
			kill(child->pid, signals->last);
	}
	return count;
}

/* Two quick presses of Ctrl-C must not cost a recording that is being written. So within a second
 * of the first signal, a file is still finished, and a pipe's reader gets one more second. */
static void note_second(struct signals *signals, uint64_t now)
{
	if (now - signals->first_time > NS_PER_SECOND)
		signals->give_up_time = now;
	else if (signals->output_can_stall)
		signals->give_up_time = min_u64(signals->give_up_time, now + NS_PER_SECOND);
}

void signals_read(struct signals *signals)
{
	bool has_ending = read_pending(signals);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	if (has_ending && signals->first_time) {
		note_second(signals, now);
	} else if (has_ending) {
		signals->first_time = now;
		poll(NULL, 0, ECHO_MS);
		read_pending(signals);
	}
	child_poll(signals->child);
}

bool signals_give_up(void *context)
{
	struct signals *signals = context;

	signals_read(signals);
	return clock_ns(CLOCK_MONOTONIC) >= signals->give_up_time;
}

void signals_die(const struct signals *signals)
{
	sigset_t set;

	signal(signals->last, SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, signals->last);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(signals->last);
}
