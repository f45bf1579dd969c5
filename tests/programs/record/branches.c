/* Instructions that a translator could mistake for branches, or fail to see as such, and faults of
 * each kind. `leaf` is called five times and `on_signal` four. */
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

static sigjmp_buf resume;
static char alternate_stack[1 << 16], from[300], to[300];
static volatile int zero, counter;

void leaf(void);

__attribute__((noinline)) void leaf(void)
{
	__atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
}

static void on_signal(int number)
{
	if (number != SIGTRAP)
		siglongjmp(resume, 1);
}

__attribute__((noinline)) static void odd_branches(void)
{
	void *source = from, *target = to;
	size_t size = sizeof(from);

	__asm__ volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(size) : : "memory");
	__asm__ volatile("sub $128, %%rsp\n"
			 "mov $3, %%ecx\n"
			 "1: push %%rcx; call leaf; pop %%rcx; loop 1b\n"
			 "jrcxz 2f; ud2\n"
			 /* Conditions that are known when the block is translated. */
			 "2: xor %%eax, %%eax; jnz 3f; call leaf\n"
			 "3: xor %%eax, %%eax; jz 4f; ud2\n"
			 /* A branch and a call to the next instruction. */
			 "4: jz 5f\n"
			 "5: call 6f\n"
			 "6: pop %%rax\n"
			 /* A return that no call matches, and prefixed branches. */
			 "lea 7f(%%rip), %%rax; push %%rax; rep ret\n"
			 "7: lea 8f(%%rip), %%r11; notrack jmp *%%r11\n"
			 "8: .byte 0xf2; call leaf\n" /* bnd, which newer assemblers refuse */
			 "add $128, %%rsp"
			 :
			 :
			 : "rax", "rcx", "r11", "memory", "cc");
}

int main(void)
{
	static const int faults[] = { SIGSEGV, SIGILL, SIGFPE, SIGTRAP };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) },
		    NULL);
	for (int i = 0; i < 4; i++)
		sigaction(faults[i], &action, NULL);
	odd_branches();
	if (!sigsetjmp(resume, 1))
		((void (*)(void))(size_t)zero)();
	if (!sigsetjmp(resume, 1))
		__builtin_trap();
	if (!sigsetjmp(resume, 1))
		zero = counter / zero;
	__asm__ volatile("int3");
	return counter != 5;
}
