// An HTTP service whose one reader hands requests to a pool. It prints its port.
#include <arpa/inet.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>

using std::chrono::steady_clock;

static constexpr int WORKERS = 2;
static std::mutex guard;
static std::condition_variable has_jobs;
static std::deque<std::function<void()>> jobs;
static volatile unsigned sink;

__attribute__((noinline)) void checksum(unsigned rounds)
{
	for (unsigned i = 0; i < rounds; i++)
		sink = sink * 31 + i;
}

__attribute__((noinline)) void compact_index()
{
	for (auto end = steady_clock::now() + std::chrono::milliseconds(300);
	     steady_clock::now() < end;)
		checksum(20000);
}

static void reply(int client)
{
	constexpr std::string_view answer = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

	send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
}

__attribute__((noinline)) void handle(int client)
{
	checksum(2000);
	reply(client);
}

__attribute__((noinline)) void work()
{
	for (;;) {
		std::unique_lock lock(guard);

		has_jobs.wait(lock, [] { return !jobs.empty(); });

		auto job = std::move(jobs.front());

		jobs.pop_front();
		lock.unlock();
		job();
	}
}

static void submit(std::function<void()> job)
{
	std::lock_guard lock(guard);

	jobs.push_back(std::move(job));
	has_jobs.notify_one();
}

static void take_request(int client)
{
	char request[1024];
	ssize_t size = read(client, request, sizeof(request));

	if (size <= 0) {
		close(client);
	} else if (std::string_view(request, size).find("/admin/compact") !=
		   std::string_view::npos) {
		reply(client);
		for (int i = 0; i < WORKERS; i++)
			submit(compact_index);
	} else {
		submit([client] { handle(client); });
	}
}

static void watch(int poll, int descriptor)
{
	epoll_event event = { EPOLLIN, {} };

	event.data.fd = descriptor;
	epoll_ctl(poll, EPOLL_CTL_ADD, descriptor, &event);
}

int main()
{
	sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {} };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), poll = epoll_create1(0);
	auto *generic = reinterpret_cast<sockaddr *>(&address);

	if (bind(listener, generic, size) < 0 || listen(listener, 64) < 0 ||
	    getsockname(listener, generic, &size) < 0)
		return 1;
	for (int i = 0; i < WORKERS; i++)
		std::thread(work).detach();
	watch(poll, listener);
	printf("%u\n", ntohs(address.sin_port));
	fflush(stdout);
	for (epoll_event event;;) {
		if (epoll_wait(poll, &event, 1, -1) < 1)
			continue;
		if (event.data.fd == listener)
			watch(poll, accept(listener, nullptr, nullptr));
		else
			take_request(event.data.fd);
	}
}
