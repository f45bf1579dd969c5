/* A JIT compiler that puts two functions in turn at one address, and names them in a perf map or
 * in a jitdump file, as its argument says. */
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static FILE *log_file;
static int uses_jitdump;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void open_log(void)
{
	char path[64];

	snprintf(path, sizeof(path), uses_jitdump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	log_file = fopen(path, "w+");
	if (!log_file)
		exit(1);
	puts(path);
	if (!uses_jitdump)
		return;
	uint32_t header[] = { 0x4a695444, 1, 40, EM_X86_64, 0, getpid() };
	uint64_t time_and_flags[] = { now(), 0 };

	fwrite(header, sizeof(header), 1, log_file);
	fwrite(time_and_flags, sizeof(time_and_flags), 1, log_file);
	fflush(log_file);
	/* A profiler learns of the file from this mapping. */
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log_file), 0) == MAP_FAILED)
		exit(1);
}

static void announce(const char *name, const uint8_t *code, size_t size)
{
	static uint64_t serial;
	uint32_t type_and_size[] = { 0, 56 + strlen(name) + 1 + size };
	uint64_t fields[] = { now(),
			      (uint64_t)getpid() << 32 | getpid(),
			      (uintptr_t)code,
			      (uintptr_t)code,
			      size,
			      serial++ };

	if (uses_jitdump) {
		fwrite(type_and_size, sizeof(type_and_size), 1, log_file);
		fwrite(fields, sizeof(fields), 1, log_file);
		fwrite(name, strlen(name) + 1, 1, log_file);
		fwrite(code, size, 1, log_file);
	} else {
		fprintf(log_file, "0x%lx %zx %s\r\n\r\n", (unsigned long)code, size, name);
	}
	fflush(log_file);
}

static int compile_and_run(uint8_t *page, const char *name, const uint8_t *code, size_t size)
{
	mprotect(page, 4096, PROT_READ | PROT_WRITE);
	memcpy(page, code, size);
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	announce(name, page, size);
	int result = ((int (*)(void))page)();

	/* Keeps the two functions' times apart, and lets a recorder see each version of the log. */
	usleep(300 * 1000);
	return result;
}

int main(int argc, char **argv)
{
	static const uint8_t returns_1[] = { 0xb8, 1, 0, 0, 0, 0xc3 };
	static const uint8_t returns_2[] = { 0x90, 0x90, 0xb8, 2, 0, 0, 0, 0xc3 };
	uint8_t *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (argc != 2 || page == MAP_FAILED)
		return 1;
	uses_jitdump = strcmp(argv[1], "jitdump") == 0;
	open_log();
	int first = compile_and_run(page, "JS:*first script.js:1", returns_1, sizeof(returns_1));
	int second = compile_and_run(page, "_ZN3jit6secondEi", returns_2, sizeof(returns_2));

	return first != 1 || second != 2;
}
