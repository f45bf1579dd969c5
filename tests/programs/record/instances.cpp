// C++ functions that have several symbols, or a symbol with more in it than their name.
#include <string>

#include "../stacks/opaque.h"

static volatile long sink;

namespace shop
{
template <typename Amount> OPAQUE void charge(long id, Amount amount)
{
	sink = id + static_cast<long>(amount);
}

struct Till {
	OPAQUE explicit Till(long id);
};

Till::Till(long id)
{
	sink = id;
}

OPAQUE std::string label(long id)
{
	return std::to_string(id);
}

__attribute__((noinline)) static void cloned(int flags, long id)
{
	sink = id * flags;
}

static void inlined(long id)
{
	sink = sink + id;
}

void (*volatile on_event)(long) = inlined;

OPAQUE void serve(long id)
{
	cloned(7, id);
	inlined(id);
	on_event(id);
}
} // namespace shop

namespace bank
{
OPAQUE static void inlined(long id)
{
	sink = sink - id;
}
} // namespace bank

int main()
{
	shop::charge(1, 'a');
	shop::charge(2, 2.5);
	shop::charge(3, 4L);
	shop::Till till(4);
	shop::label(5);
	shop::serve(6);
	bank::inlined(7);
}
