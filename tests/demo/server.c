/* A small key-value server that feeds itself requests. One of them is hundreds of times slower
 * than the rest: it finds the session table full, and grows it. A sampling profiler hardly sees
 * that, as far more time goes to checksums and formatting.
 *
 *     cc -O2 server.c $(pkg-config --cflags --libs pt-tools-gcc) -o server
 *     pt-record --trigger handle_request --slower-than 500us -o spike.ptrec -- ./server
 *
 * An optional argument sets the number of requests. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEP __attribute__((noinline))

enum {
	DEFAULT_REQUESTS = 2000,
	BODY_SIZE = 768,
	SESSION_CAPACITY = 65536,
	/* Request 1500 opens the session that does not fit. */
	SESSIONS_AT_START = SESSION_CAPACITY / 2 - 1500,
};

struct request {
	uint64_t user;
	const char *body;
	size_t body_size;
};

struct session {
	uint64_t user, visits;
};

struct session_table {
	struct session *slots;
	size_t capacity, count;
};

static struct session_table sessions;
static uint64_t bytes_sent;

STEP static uint64_t hash_user(uint64_t user)
{
	for (int round = 0; round < 16; round++)
		user = (user ^ user >> 31) * 0x9e3779b97f4a7c15;
	return user >> 16;
}

STEP static struct session *find_slot(const struct session_table *table, uint64_t user)
{
	size_t at = hash_user(user) % table->capacity;

	while (table->slots[at].user && table->slots[at].user != user)
		at = (at + 1) % table->capacity;
	return &table->slots[at];
}

STEP static void grow_session_table(struct session_table *table, size_t capacity)
{
	struct session_table grown = { calloc(capacity, sizeof(struct session)), capacity,
				       table->count };

	if (!grown.slots)
		abort();
	for (size_t i = 0; i < table->capacity; i++) {
		if (table->slots[i].user)
			*find_slot(&grown, table->slots[i].user) = table->slots[i];
	}
	free(table->slots);
	*table = grown;
}

STEP static struct session *open_session(uint64_t user)
{
	if (2 * sessions.count >= sessions.capacity)
		grow_session_table(&sessions, 2 * sessions.capacity);

	struct session *session = find_slot(&sessions, user);

	sessions.count += !session->user;
	session->user = user;
	session->visits++;
	return session;
}

STEP static struct request parse_request(const char *text)
{
	const char *body = strstr(text, "\r\n\r\n") + 4;

	return (struct request){ strtoull(strchr(text, '=') + 1, NULL, 10), body, strlen(body) };
}

STEP static uint32_t checksum_body(const struct request *request)
{
	uint32_t low = 1, high = 0;

	for (size_t i = 0; i < request->body_size; i++) {
		low = (low + (uint8_t)request->body[i]) % 65521;
		high = (high + low) % 65521;
	}
	return high << 16 | low;
}

STEP static size_t format_response(char *response, size_t size, const struct session *session,
				   uint32_t checksum)
{
	return (size_t)snprintf(
		response, size, "200 OK\r\nuser: %llu\r\nvisits: %llu\r\netag: %08x\r\n",
		(unsigned long long)session->user, (unsigned long long)session->visits, checksum);
}

void handle_request(size_t number, const char *text);

STEP void handle_request(size_t number, const char *text)
{
	char response[256];
	struct request request = parse_request(text);
	uint32_t checksum = checksum_body(&request);
	const struct session *session = open_session(request.user);

	bytes_sent += format_response(response, sizeof(response), session, checksum + number);
}

STEP static void receive_request(size_t number, char *text, size_t size)
{
	size_t length = (size_t)snprintf(text, size, "POST /visit?user=%zu\r\n\r\n",
					 SESSIONS_AT_START + 1 + number);

	for (size_t i = 0; i < BODY_SIZE; i++)
		text[length++] = (char)('a' + (number + i * i) % 26);
	text[length] = '\0';
}

STEP static void load_sessions(void)
{
	grow_session_table(&sessions, SESSION_CAPACITY);
	for (uint64_t user = 1; user <= SESSIONS_AT_START; user++)
		open_session(user);
}

int main(int argc, char **argv)
{
	size_t requests = argc > 1 ? strtoull(argv[1], NULL, 10) : DEFAULT_REQUESTS;
	char text[BODY_SIZE + 64];

	load_sessions();
	for (size_t number = 0; number < requests; number++) {
		receive_request(number, text, sizeof(text));
		handle_request(number, text);
	}
	printf("served %zu requests, %llu bytes\n", requests, (unsigned long long)bytes_sent);
	free(sessions.slots);
	return 0;
}
