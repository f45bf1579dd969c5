/* Preloaded into debuginfod, which has no option to keep it from listening on every address. */
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's own prototype is awkward to match. */
int bind_to_loopback(int fd, const void *address, socklen_t size) __asm__("bind");

int bind_to_loopback(int fd, const void *address, socklen_t size)
{
	struct sockaddr_in6 address6;
	struct sockaddr_in address4;

	if (size == sizeof(address4)) {
		address4 = *(const struct sockaddr_in *)address;
		address4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		address = &address4;
	} else if (size == sizeof(address6)) {
		address6 = *(const struct sockaddr_in6 *)address;
		address6.sin6_addr =
			(struct in6_addr){ .s6_addr = { [10] = 255, 255, 127, 0, 0, 1 } };
		address = &address6;
	}
	return (int)syscall(SYS_bind, fd, address, size);
}
