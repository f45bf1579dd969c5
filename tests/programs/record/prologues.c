/* prologues NAME: calls the function of that name, whose first instructions it is named after. For
 * each line of input it does so for half a second, with 1, 2, 3... as the first argument. It then
 * prints the nanoseconds a call took, and the function's bytes in hexadecimal. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#define FUNCTION(name, code)                                                                     \
	long name(long number);                                                                  \
	extern const unsigned char name##_end[];                                                 \
	__asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.type " #name                 \
		", @function\n" #name ":\n" code "\n" #name "_end:\n.size " #name ", . - " #name \
		"\n.popsection")

FUNCTION(leaf, "lea 1(%rdi), %rax\nret");
FUNCTION(push, "push %rbx\ncall leaf\npop %rbx\nret");
FUNCTION(endbr, "endbr64\npush %rbp\nmov %rsp, %rbp\ncall leaf\nleave\nret");
FUNCTION(sub, "sub $24, %rsp\ncall leaf\nadd $24, %rsp\nret");
FUNCTION(branch, "mov %rdi, %rax\nxor %edi, %edi\ntest %rax, %rax\njs 1f\ninc %rax\n1: ret");
FUNCTION(clobber, "add $1, %rdi\nmov %rdi, %rax\njs 1f\n1: ret");

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		long (*function)(long);
		const unsigned char *end;
	} functions[] = { { "leaf", leaf, leaf_end },	    { "push", push, push_end },
			  { "endbr", endbr, endbr_end },    { "sub", sub, sub_end },
			  { "branch", branch, branch_end }, { "clobber", clobber, clobber_end } };
	size_t chosen = 0;

	while (argc < 2 || strcmp(argv[1], functions[chosen].name) != 0) {
		if (++chosen == sizeof(functions) / sizeof(*functions))
			return 2;
	}
	for (long number = 1; getchar() != EOF; fflush(stdout)) {
		long start = now(), first = number;

		while (now() - start < 500000000) {
			for (int i = 0; i < 100; i++) {
				long next = functions[chosen].function(number);

				if (next != ++number)
					return 1;
			}
		}
		printf("%.1f ", (double)(now() - start) / (double)(number - first));
		for (const volatile unsigned char *code = (const void *)functions[chosen].function;
		     code < functions[chosen].end; code++)
			printf("%02x", *code);
		putchar('\n');
	}
	return 0;
}
