/* Functions with the same code, for a linker to fold. */
#include "../stacks/opaque.h"

static volatile long sink;

OPAQUE void on_get(long id)
{
	sink += id;
}

OPAQUE void on_get_all(long id)
{
	sink += id;
}

OPAQUE void on_delete(long id)
{
	sink += id;
}

int main(void)
{
	on_get(1);
	on_get_all(2);
	on_delete(3);
}
