/* Preloaded, it makes all memory that the program allocates executable. Linked with -z execstack,
 * it does the same to the stacks. */
#include <sys/personality.h>

__attribute__((constructor)) static void make_all_executable(void)
{
	personality(READ_IMPLIES_EXEC);
}
