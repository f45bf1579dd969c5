/* Does what its arguments say, in order. Then it prints the address of its generated code, and runs
 * that until it is killed.
 *
 *   root=FOLDER  makes that its root      user=NUMBER  becomes that user
 *   keep=FILE    maps the file as code    map=FILE     maps it, and unmaps it again
 *   link=TARGET  puts a link in place of the file that it mapped last
 *   await        prints a line, and waits for one
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	PAGE = 4096
};

static int act(const char *word, const char *value)
{
	static const char *mapped = "";

	if (strcmp(word, "root") == 0)
		return chroot(value);
	if (strcmp(word, "user") == 0)
		return setuid((uid_t)strtol(value, NULL, 10));
	if (strcmp(word, "link") == 0)
		return unlink(mapped) || symlink(value, mapped);
	if (strcmp(word, "await") == 0)
		return puts("") < 0 || getchar() != '\n';
	mapped = value;

	void *page = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(value, O_RDONLY), 0);

	return page == MAP_FAILED || (strcmp(word, "map") == 0 && munmap(page, PAGE));
}

int main(int argc, char **argv)
{
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < argc; i++) {
		char *value = argv[i];
		const char *word = strsep(&value, "=");

		if (act(word, value ?: "") != 0)
			return 1;
	}
	memcpy(code, (const unsigned char[]){ 0xeb, 0xfe }, 2); /* a jump to itself */
	printf("%p\n", code);
	((void (*)(void))code)();
	return 0;
}
