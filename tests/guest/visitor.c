/* Does what its arguments say, in order, as programs/record/script.c does.
 *
 * To "visit" code is to give the stand-in device a trace that enters it and ends at its first
 * branch. That decodes only if the recording has the code as it was at that moment. */
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static uint8_t *page;

__attribute__((weak, noinline)) long landmark(long value)
{
	return value + 1;
}

/* Runs the guest's monotonic clock a tenth fast for a while. NTP does the same more slowly. */
static void drift(useconds_t time)
{
	if (adjtimex(&(struct timex){ .modes = ADJ_TICK, .tick = 11000 }) < 0)
		abort();
	usleep(time);
	adjtimex(&(struct timex){ .modes = ADJ_TICK, .tick = 10000 });
}

static void put(int fd, const void *bytes, size_t size)
{
	if (write(fd, bytes, size) != (ssize_t)size)
		exit(1);
}

static void visit(uint64_t address)
{
	/* MODE.Exec, TIP.PGE with a whole address, TIP.PGD with none */
	uint8_t trace[12] = { 0x99, 0x01, 0xd1, [11] = 0x01 };
	int device = open("/dev/stand_in_pt", O_WRONLY);

	memcpy(trace + 3, &address, sizeof(address));
	/* The position is the address that the device's filters judge. */
	if (pwrite(device, trace, sizeof(trace), (off_t)(address & INT64_MAX)) < 0)
		exit(1);
	close(device);
}

/* The address ranges that the device was given for this thread. */
static void save_ranges(const char *path)
{
	char text[128];
	ssize_t size = read(open("/dev/stand_in_pt", O_RDONLY), text, sizeof(text));

	put(creat(path, 0644), text, (size_t)size);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static int create_log(const char *format)
{
	char path[64];

	snprintf(path, sizeof(path), format, getpid());
	return open(path, O_RDWR | O_CREAT | O_APPEND, 0644);
}

static int start_jitdump(void)
{
	uint32_t header[] = { 0x4a695444, 1, 40, EM_X86_64, 0, getpid(), 0, 0, 0, 0 };
	int dump = create_log("/tmp/jit-%d.dump");

	put(dump, header, sizeof(header));
	if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) == MAP_FAILED)
		exit(1);
	return dump;
}

/* Puts `count` instructions at one address each time. */
static void generate(size_t count)
{
	if (!page)
		page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, ANONYMOUS, -1, 0);
	memset(page, 0x90, count - 1);
	page[count - 1] = 0xc3;
}

static void visit_dumped(size_t count)
{
	static int dump;
	char name[16] = ""; /* with padding after it, as some writers have */
	size_t name_size = sizeof(name);

	snprintf(name, sizeof(name), "dumped_%zu", count);
	dump = dump ?: start_jitdump();
	generate(count);

	uint64_t load[] = { (56 + name_size + count) << 32,
			    now(),
			    0,
			    (uintptr_t)page,
			    (uintptr_t)page,
			    count,
			    count };

	put(dump, load, sizeof(load));
	put(dump, name, name_size);
	put(dump, page, count);
	visit((uintptr_t)page);
}

static void visit_mapped(size_t count)
{
	int map = create_log("/tmp/perf-%d.map");

	generate(count);
	dprintf(map, "%lx %zx mapped_%zu\n", (unsigned long)page, count, count);
	close(map);
	visit((uintptr_t)page);
}

static void replace_code_with_data(const char *text)
{
	if (mmap(page, PAGE, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		exit(1);
	snprintf((char *)page, PAGE, "%s", text);
}

__attribute__((noinline)) static void spin(uint64_t milliseconds)
{
	struct timespec used;
	uint64_t end = 0, at;

	do {
		for (volatile int i = 0; i < 100000; i++)
			continue;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
		at = used.tv_sec * 1000 + used.tv_nsec / 1000000;
		end = end ?: at + milliseconds + 1;
	} while (at < end);
}

static void act(const char *word, const char *value)
{
	uint64_t number = strtoull(value, NULL, 0);

	if (!strcmp(word, "visit"))
		visit(number ?: (uintptr_t)landmark);
	if (!strcmp(word, "ranges"))
		save_ranges(value);
	if (!strcmp(word, "dumped"))
		visit_dumped(number);
	if (!strcmp(word, "mapped"))
		visit_mapped(number);
	if (!strcmp(word, "data"))
		replace_code_with_data(value);
	if (!strcmp(word, "spin"))
		spin(number);
	if (!strcmp(word, "hit"))
		landmark((long)number);
	if (!strcmp(word, "detach") && fork())
		exit(0);
	if (!strcmp(word, "signal-parent"))
		kill(getppid(), (int)number);
	if (!strcmp(word, "sleep"))
		usleep((useconds_t)number * 1000);
	if (!strcmp(word, "drift"))
		drift((useconds_t)number * 1000);
	if (!strcmp(word, "touch"))
		close(creat(value, 0644));
	while (!strcmp(word, "await") && access(value, F_OK) != 0)
		usleep(5000);
}

static void *act_on_all(void *words)
{
	pthread_t thread;

	for (char **rest = words; *rest; rest++) {
		char *value = strdupa(*rest);
		const char *word = strsep(&value, "=");

		if (!strcmp(word, "leave-main")) {
			pthread_create(&thread, NULL, act_on_all, rest + 1);
			syscall(SYS_exit, 0); /* pthread_exit would need libgcc_s */
		}
		act(word, value ?: "0");
	}
	exit(0);
}

int main(int argc, char **argv)
{
	act_on_all(argv + (argc > 0));
}
