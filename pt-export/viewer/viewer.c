#include "pt-export/viewer/viewer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "common/util/notice.h"
#include "pt-export/formats/copy.h"
#include "pt-export/timeline/replay.h"

/* The UI's content security policy allows no other port. */
#define PORT 9001
/* A browser opens connections that it may never use, so several wait at once. */
#define MOST_CONNECTIONS 16
#define REQUEST_SIZE 8192
#define TRIGGER_VIEW_NS 100000

struct connection {
	size_t size;
	char request[REQUEST_SIZE];
};

struct server {
	struct buffer path, origin;
	int trace_fd;
	uint64_t trace_size;
	struct pollfd polled[MOST_CONNECTIONS + 1]; /* the listener is last */
	struct connection connections[MOST_CONNECTIONS];
	size_t next_slot;
};

static void server_free(struct server *server)
{
	buffer_free(&server->path);
	buffer_free(&server->origin);
	for (size_t i = 0; i < MOST_CONNECTIONS; i++)
		close_fd(&server->polled[i].fd);
}

int viewer_listen(struct error *err)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(PORT),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	AUTO(close_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int on = 1;

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(fd, MOST_CONNECTIONS) == 0)
		return take_fd(&fd);
	error_errno(err, "--open cannot listen on 127.0.0.1:%d, the port that the viewer reads",
		    PORT);
	return error_append(err, "; end what uses it, or write the trace with -o and open that");
}

/* The longest slow call, else the last hit; or NULL. */
static const struct trigger_hit *main_trigger(const struct timeline *timeline)
{
	const struct trigger_hit *best = NULL;

	ARRAY_EACH(hit, &timeline->triggers) {
		const struct track *track = &timeline->tracks.items[hit->track];

		if (timeline->recordings.items[track->recording].trigger &&
		    (!best || hit->duration >= best->duration))
			best = hit;
	}
	return best;
}

/* The UI ignores a range that reaches beyond the trace, so its true bounds are needed. */
static int append_zoom(struct error *err, struct buffer *url, struct timeline *timeline)
{
	AUTO(replay_deinit) struct replay replay = { 0 };
	const struct trigger_hit *hit = main_trigger(timeline);
	uint64_t start = UINT64_MAX, end = 0;
	int step;

	if (!hit)
		return 0;
	if (replay_init(err, &replay, timeline) < 0)
		return -1;
	while ((step = replay_next(err, &replay)) > 0) {
		if (step == REPLAY_TRACK)
			continue;
		start = min_u64(start, replay.time);
		end = max_u64(end, replay.time);
	}

	uint64_t span = hit->duration ? hit->duration : TRIGGER_VIEW_NS, margin = span / 10;

	buffer_printf(url, "&visStart=%" PRIu64 "&visEnd=%" PRIu64,
		      hit->time - min_u64(span + margin, hit->time - start),
		      min_u64(hit->time + margin, end));
	return step;
}

/* If no browser starts, the user still has the printed address. */
static void start_browser(const char *url)
{
	const char *browser = getenv("BROWSER");
	char *arguments[] = { (char *)(browser && *browser ? browser : "xdg-open"), (char *)url,
			      NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;

	if (posix_spawn_file_actions_init(&actions) != 0)
		return;
	/* A browser that outlives this tool must not hold its pipeline open. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	if (posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) != 0)
		notice("cannot start %s; open that address yourself, or set BROWSER", arguments[0]);
	posix_spawn_file_actions_destroy(&actions);
}

static bool asks_for_trace(struct server *server, const char *request, const char *method)
{
	const char *path = request + strlen(method);

	return starts_with(request, method) && starts_with(path, buffer_text(&server->path)) &&
	       path[server->path.size] == ' ';
}

/* Takes over `fd`. Returns true once the whole trace has been sent. */
static bool answer(struct server *server, int fd, const char *request)
{
	AUTO(output_deinit) struct output out = { 0 };
	bool sends_trace = asks_for_trace(server, request, "GET ");
	bool found = sends_trace || asks_for_trace(server, request, "OPTIONS ");
	struct error ignored;

	if (output_adopt(&ignored, &out, fd, "the browser") < 0)
		return false;
	output_printf(&out,
		      "HTTP/1.1 %s\r\nAccess-Control-Allow-Origin: %s\r\n"
		      "Access-Control-Allow-Private-Network: true\r\nCache-Control: no-store\r\n"
		      "Content-Type: application/octet-stream\r\nContent-Length: %" PRIu64 "\r\n"
		      "Connection: close\r\n\r\n",
		      found ? "200 OK" : "404 Not Found", buffer_text(&server->origin),
		      sends_trace ? server->trace_size : 0);
	if (sends_trace &&
	    copy_to_output(&ignored, server->trace_fd, server->trace_size, false, &out) < 0)
		return false;
	return output_finish(&ignored, &out) == 0 && sends_trace;
}

static bool read_request(struct server *server, size_t slot)
{
	struct connection *connection = &server->connections[slot];
	int *fd = &server->polled[slot].fd;
	ssize_t size = read(*fd, connection->request + connection->size,
			    REQUEST_SIZE - 1 - connection->size);

	if (size <= 0) {
		close(take_fd(fd));
		return false;
	}
	connection->size += (size_t)size;
	connection->request[connection->size] = '\0';
	return strstr(connection->request, "\r\n\r\n") &&
	       answer(server, take_fd(fd), connection->request);
}

static void accept_connection(struct server *server, int listener)
{
	size_t slot = server->next_slot++ % MOST_CONNECTIONS;

	close_fd(&server->polled[slot].fd);
	server->polled[slot].fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	server->connections[slot].size = 0;
}

static int serve(struct error *err, struct server *server, int listener)
{
	for (;;) {
		if (poll(server->polled, COUNT_OF(server->polled), -1) < 0)
			return error_errno(err, "cannot wait for the browser");
		for (size_t slot = 0; slot < MOST_CONNECTIONS; slot++)
			if (server->polled[slot].revents && read_request(server, slot))
				return 0;
		if (server->polled[MOST_CONNECTIONS].revents)
			accept_connection(server, listener);
	}
}

int viewer_show(struct error *err, int listener, const char *address, struct timeline *timeline,
		int trace_fd, uint64_t trace_size)
{
	AUTO(server_free) struct server server = { .trace_fd = trace_fd, .trace_size = trace_size };
	AUTO(buffer_free) struct buffer url = { 0 };
	const char *host = strstr(address, "://");
	uint64_t secret[2];

	for (size_t i = 0; i <= MOST_CONNECTIONS; i++)
		server.polled[i] =
			(struct pollfd){ i < MOST_CONNECTIONS ? -1 : listener, POLLIN, 0 };
	if (!host)
		return error_usage(err, "--ui takes an address such as https://ui.perfetto.dev");
	/* Other users of this machine can reach the port too, but cannot guess the path. */
	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
		return error_errno(err, "cannot get random bytes");
	buffer_printf(&server.path, "/%016" PRIx64 "%016" PRIx64 "/trace.pftrace", secret[0],
		      secret[1]);
	buffer_append(&server.origin, address, (size_t)(strchrnul(host + 3, '/') - address));
	buffer_printf(&url, "%s%s#!/?url=http://127.0.0.1:%d%s", address,
		      ends_with(address, "/") ? "" : "/", PORT, buffer_text(&server.path));
	if (append_zoom(err, &url, timeline) < 0 || buffer_check(err, &url) < 0 ||
	    buffer_check(err, &server.origin) < 0)
		return -1;

	/* The input has ended, so there is no reason left to outlive a Ctrl-C. */
	signal(SIGINT, SIG_DFL);
	notice("waiting for a browser to open %s", buffer_text(&url));
	start_browser(buffer_text(&url));
	return serve(err, &server, listener);
}
