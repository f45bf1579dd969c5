#include "common/arch/practice.h"

#define FUNCTION(name, code)                                                                       \
	__asm__(".pushsection .text\n.globl " name "\n.type " name ", @function\n" name ":\n" code \
		"\n.size " name ", . - " name "\n.popsection")

FUNCTION("practice_emulated", "push %rbx\npop %rbx\nret");
FUNCTION("practice_stepped", "ret");
