/* A library for script.c to load. ENTRY_HELPER tells two builds of it apart. */
#ifndef ENTRY_HELPER
#define ENTRY_HELPER first_helper
#endif

static volatile long sink;

void ENTRY_HELPER(long value);
void plugin_entry(long value);

__attribute__((noinline)) void ENTRY_HELPER(long value)
{
	sink = value;
}

void plugin_entry(long value)
{
	ENTRY_HELPER(value);
	sink++;
}
