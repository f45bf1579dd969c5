// Overloads to trigger on. It also shows that the stop indicator's header compiles as C++.
#include "../../../pt-record/include/pt-tools/stop_indicator.h"

namespace shop
{
struct Till {
	volatile double total;
	void ring(int cents);
	void ring(double dollars);
};

__attribute__((noinline)) void Till::ring(int cents)
{
	total = total + cents;
}

__attribute__((noinline)) void Till::ring(double dollars)
{
	total = total + 100 * dollars;
}
} // namespace shop

int main()
{
	shop::Till till{};

	till.ring(5);
	till.ring(2.5);
	magic_trace_stop_indicator(0, 0);
}
