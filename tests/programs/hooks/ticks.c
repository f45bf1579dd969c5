/* usage: ticks SECONDS [TICKS_BETWEEN_SPIKES]
 *
 * A loop of about 3 us, made of many tiny calls. Now and then one turn also takes 60 us in
 * `refill`. It prints "ready", and at its end or at SIGTERM each spike's number, start and length
 * by its own clock, and the mean length of the other turns. A spike has two lengths, from just
 * outside the call and from just inside it, since an interrupt may fall between. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../stacks/opaque.h"

#define SPIKE_NS 60000
#define MOST_SPIKES 100000

static struct spike {
	uint64_t tick, start, length, inner_length;
} spikes[MOST_SPIKES];
static volatile sig_atomic_t is_stopped;
static uint64_t state = 1, spacing, inner_start, inner_end;
static bool is_spike;

static inline __attribute__((always_inline)) uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

OPAQUE static uint64_t mix(uint64_t value)
{
	for (int round = 0; round < 8; round++)
		value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
	return value;
}

OPAQUE static void price_level(void)
{
	for (int order = 0; order < 8; order++)
		state = mix(state + 1);
}

OPAQUE static void update_book(void)
{
	for (int level = 0; level < 16; level++)
		price_level();
	state++;
}

OPAQUE static void refill(void)
{
	for (uint64_t end = now() + SPIKE_NS; now() < end;)
		continue;
}

OPAQUE static void decide(void)
{
	if (is_spike)
		refill();
	state++;
}

OPAQUE static void send_orders(void)
{
	for (int order = 0; order < 128; order++)
		state = mix(state + 1);
	if (is_spike)
		inner_end = now();
}

/* It ends in a tail call, as many handlers do. */
OPAQUE static void on_tick(uint64_t tick)
{
	if (is_spike)
		inner_start = now();
	update_book();
	decide();
	state += tick;
	send_orders();
}

static void stop(int number)
{
	is_stopped = number;
}

int main(int argc, char **argv)
{
	uint64_t end = now() + (uint64_t)(1e9 * strtod(argv[1], NULL)), count = 0, sum = 0,
		 tick = 0;

	spacing = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
	signal(SIGTERM, stop);
	puts("ready");
	fflush(stdout);
	for (uint64_t after = 0; after < end && !is_stopped && count < MOST_SPIKES;) {
		is_spike = spacing && (tick + 1) % spacing == 0;

		uint64_t before = now();

		on_tick(++tick);
		after = now();
		if (is_spike)
			spikes[count++] = (struct spike){ tick, before, after - before,
							  inner_end - inner_start };
		else
			sum += after - before;
	}
	for (struct spike *spike = spikes; spike < spikes + count; spike++)
		printf("spike %lu %lu %lu %lu\n", spike->tick, spike->start, spike->length,
		       spike->inner_length);
	printf("mean %.1f\n", (double)sum / (double)(tick - count));
	return 0;
}
