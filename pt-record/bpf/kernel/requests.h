/* Times requests at the sockets that the target has accepted. No payload is read.
 *
 *   none --data arrives--> unread --a read--> taken --a send--> timed
 *                                              '--more arrives, and is read--> taken, from there
 *
 * This model holds only where requests and replies take turns. A connection comes into DOUBT when a
 * client does not wait for its reply, or the server sends long after one. Its requests are then
 * counted, and not timed. pt-record/spans/sources/request_spans.h has what is left to the recorder.
 *
 * Data arrives in an interrupt on any CPU. So an arrival sets `arrived_at`, and the thread that
 * reads goes by that alone. */
#pragma once

#include "pt-record/bpf/kernel/exchanges.h"
#include "pt-record/bpf/kernel/server_threads.h"

/* A send is seen when it returns, and by then a quick client may have asked again. */
#define LONGEST_SEND MS
#define EARLY_SPAN_INTERVAL (MS / 5)
#define EARLY_SPAN_BURST 64
#define SHORTEST_PAUSE_IN_REPLY (2 * MS)
#define SHORTEST_PUSH_DELAY (100 * MS)
#define LONGEST_PAUSE_IN_REQUEST (500 * MS)
/* How many requests go untimed after each sign of doubt. */
#define DOUBT_AFTER_OVERLAP 16
#define DOUBT_AFTER_PUSH 2
/* A TLS 1.3 handshake is recognised by its message sizes: two hellos, a Finished with or without a
 * ChangeCipherSpec, and then tickets. The server sends the tickets whether or not a request came
 * with the Finished. */
#define SMALLEST_HELLO 200
#define LARGEST_TICKETS 700
#define IS_FINISHED(size) ((size) == 58 || (size) == 64 || (size) == 74 || (size) == 80)

enum handshake {
	HANDSHAKE_NONE,
	HANDSHAKE_FRESH, /* nothing has been sent */
	HANDSHAKE_HELLO,
	HANDSHAKE_FINISHED,
};

struct accepted_socket {
	uint64_t address, inode;
	uint64_t arrived_at; /* of the first data that has not been read */
	uint64_t answered_at; /* of the first byte of the last reply */
	uint64_t sent_at; /* of the last send */
	uint64_t flushed_at; /* of the last read or send, if all output had left by then; or 0 */
	uint32_t pid, tid; /* the thread that read last */
	uint32_t hello_size, ticket_size;
	uint16_t doubt;
	uint8_t handshake;
	bool is_ignored, has_pushed;
	bool is_unproven; /* it predates the recording, and has had no prompt reply since */
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct accepted_socket);
} accepted SEC(".maps");

/* A connection's first request may come before anybody has accepted it. */
struct early_arrival {
	uint64_t socket, time;
};

SIZED_MAP(arrivals, BPF_MAP_TYPE_ARRAY, uint32_t, struct early_arrival, 0);
SIZED_MAP(connections, BPF_MAP_TYPE_ARRAY, uint32_t, struct connection, BPF_F_MMAPABLE);

struct socket_event {
	uint64_t socket, time;
	uint32_t size; /* bytes read or sent */
	uint32_t unread; /* bytes; for a Unix socket, the number of writes */
	struct ids ids;
	bool is_unix;
};

INLINE uint64_t request_key(uint64_t socket)
{
	return span_key(0, socket);
}

INLINE void describe_event(struct socket_event *event, struct sock *socket,
			   const struct accepted_socket *own, uint32_t size)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);

	event->socket = own ? own->address : address_of(socket);
	__asm__ volatile("" : "+r"(size));
	event->size = size;
	event->is_unix = !tcp;
	event->unread = tcp ? tcp->rcv_nxt - tcp->copied_seq : socket->sk_receive_queue.qlen;
	/* A FIN counts as a byte. */
	event->unread -= tcp && event->unread && (socket->sk_shutdown & RCV_SHUTDOWN);
}

INLINE bool is_stream(struct sock *socket)
{
	return socket && socket->sk_type == SOCK_STREAM &&
	       (socket->__sk_common.skc_family == AF_UNIX || bpf_skc_to_tcp_sock(socket));
}

/* A quick first test, since the programs run for every socket of the machine. */
INLINE bool may_be_accepted(struct sock *socket)
{
	return socket->__sk_common.skc_family == AF_UNIX || socket->sk_max_ack_backlog;
}

/* An accepted socket inherits its listener's backlog (TCP), or shares its listener's name
 * (Unix). */
INLINE bool was_accepted(struct sock *socket)
{
	if (socket->__sk_common.skc_family != AF_UNIX)
		return socket->sk_max_ack_backlog;

	struct unix_address *name = unix_name_of(socket);

	return name && (BPF_CORE_READ(name, refcnt.refs.counter) > 1 ||
			!unix_name_of(unix_peer_of(socket)));
}

INLINE bool is_wanted_port(uint16_t port)
{
	bool is_wanted = !settings.ports[0];

	UNROLLED
	for (int i = 0; i < MOST_PORTS; i++)
		is_wanted |= port && settings.ports[i] == port;
	return is_wanted;
}

INLINE bool has_started(void)
{
	struct kernel_state *shared = element(&state, 0);

	return shared && shared->started_at;
}

INLINE void note_serving(void)
{
	struct kernel_state *shared = element(&state, 0);

	if (shared && shared->may_time_requests)
		shared->times_requests = true;
}

APART int forget_request(uint64_t socket)
{
	struct span_table *spans = element(&table, 0);
	struct open_span *span = spans ? span_find(spans, request_key(socket)) : NULL;

	if (span)
		span_release(spans, span);
	return 0;
}

/* Starts to track an accepted socket, when the target is first seen to read or write it. */
INLINE struct accepted_socket *adopt(struct sock *socket, const struct socket_event *event)
{
	struct accepted_socket *own =
		bpf_sk_storage_get(&accepted, socket, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	struct early_arrival *early = element(&arrivals, slot_of(event->socket));
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);

	if (!own || !early)
		return NULL;
	forget_request(event->socket);
	note_serving();
	own->address = event->socket;
	own->inode = inode_of_socket(event->socket);
	own->is_ignored = !is_wanted_port(tcp ? socket->__sk_common.skc_num : 0);
	own->is_unproven = tcp && tcp->data_segs_out;
	own->handshake = tcp && !tcp->data_segs_out ? HANDSHAKE_FRESH : HANDSHAKE_NONE;
	own->arrived_at = early->socket == event->socket ? early->time : 0;
	if (early->socket == event->socket)
		early->socket = 0;
	return own;
}

/* Returns the span's number, or 0. */
APART uint32_t open_request(const struct accepted_socket *own, uint64_t socket, uint64_t start)
{
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	struct span_table *spans = element(&table, 0);
	uint32_t number = own && shared && shared->times_requests && cpu && spans
				  ? span_begin(spans, &cpu->counts.totals, request_key(socket),
					       SPAN_REQUEST, start)
				  : 0;
	struct open_span *span = span_with_number(number);
	struct connection *connection = element(&connections, number - 1);

	if (!span || !connection || !own)
		return 0;
	if (connection->socket != socket || connection->inode != own->inode) {
		connection->socket = socket;
		connection->inode = own->inode;
		read_local_address(&connection->local, socket);
		read_peer_address(&connection->peer, socket);
	}
	span->pid = own->pid;
	span->tid = own->tid;
	span->trail.first_part = 0;
	span->trail.may_be_one_way = own->has_pushed | own->is_unproven;
	span->trail.is_irregular = own->doubt;
	span_open(span, start, 0);
	return number;
}

/* ---- Arrivals */

APART int take_arrival(struct accepted_socket *own, const struct socket_event *event)
{
	struct span_table *spans = element(&table, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());

	if (!own || !event || !spans || !cpu)
		return 0;
	if (own->handshake == HANDSHAKE_HELLO)
		own->handshake = IS_FINISHED(event->unread) ? HANDSHAKE_FINISHED : HANDSHAKE_NONE;
	/* A Unix socket signals new data after a reader could already have taken it, which leaves a
	 * stale arrival time. */
	if (own->arrived_at && !(event->is_unix && event->unread == 1))
		return 0;
	own->arrived_at = bpf_ktime_get_ns();
	/* The reader opens a span more cheaply, on its own CPU. Opening it now serves only to find
	 * the request stuck, or to keep a snapshot waiting for it. The budget is enough for that,
	 * since few requests arrive during a stall. */
	if (own->tid &&
	    (settings.finds_stuck_spans || may_spend(&cpu->arrival_budget, own->arrived_at,
						     EARLY_SPAN_INTERVAL, EARLY_SPAN_BURST)) &&
	    !span_number(spans, request_key(event->socket)))
		open_request(own, event->socket, own->arrived_at);
	return 0;
}

/* A Unix socket's data arrives inside the sender's own call. */
APART int note_delivery(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct followed_thread *thread = thread_of(task, ids_of(task));

	if (thread)
		note_sending(thread, registers_of(task), bpf_ktime_get_ns());
	return 0;
}

INLINE int on_data(struct sock *socket)
{
	struct kernel_state *shared = element(&state, 0);

	if (!shared || !socket || !(shared->has_exchanges || may_be_accepted(socket)) ||
	    !is_stream(socket))
		return 0;

	struct accepted_socket *own =
		may_be_accepted(socket) ? bpf_sk_storage_get(&accepted, socket, NULL, 0) : NULL;
	struct socket_event event = {};

	describe_event(&event, socket, own, 0);
	if (own)
		return own->is_ignored || !event.unread ? 0 : take_arrival(own, &event);
	if (event.is_unix)
		note_delivery();
	if (end_exchange(event.socket) || !event.unread || !was_accepted(socket))
		return 0;

	struct early_arrival *early = element(&arrivals, slot_of(event.socket));

	/* Keep the latest arrival, since an earlier one may be that of a socket that is gone. */
	if (early)
		*early = (struct early_arrival){ event.socket, bpf_ktime_get_ns() };
	return 0;
}

/* ---- Reads */

INLINE uint64_t current_goroutine(const struct kernel_state *shared)
{
	struct go_thread thread = {};

	return shared->has_goroutines && find_go_thread(&thread, bpf_get_current_task_btf())
		       ? thread.goroutine
		       : 0;
}

/* Returns the number of the span that the data belongs to, or 0. */
APART uint32_t find_request(struct accepted_socket *own, const struct socket_event *event)
{
	struct span_table *spans = element(&table, 0);

	if (!own || !event || !spans)
		return 0;

	uint32_t number = span_number(spans, request_key(event->socket));
	struct open_span *span = span_numbered(spans, number);
	uint64_t arrived_at = own->arrived_at;
	uint64_t first_part = span && span->trail.taken_at && own->handshake != HANDSHAKE_FINISHED
				      ? span->trail.first_part ?: span->start
				      : 0;

	own->arrived_at = 0;
	if (span && span->trail.taken_at && !arrived_at)
		return number;
	if (span && !span->trail.taken_at && span->start == arrived_at)
		return number;
	if (first_part && span && arrived_at - span->start >= LONGEST_PAUSE_IN_REQUEST)
		own->has_pushed = true;
	/* The rest of a message that has already had its reply is not a new request. */
	if (!arrived_at && own->answered_at && !event->is_unix)
		return 0;
	number = open_request(own, event->socket, arrived_at ?: event->time);
	span = span_numbered(spans, number);
	if (span)
		span->trail.first_part = first_part;
	return number;
}

APART int take_read(struct accepted_socket *own, const struct socket_event *event,
		    struct followed_thread *thread)
{
	struct kernel_state *shared = element(&state, 0);
	struct span_table *spans = element(&table, 0);

	if (!own || !event || !thread || !shared || !spans)
		return 0;
	own->pid = event->ids.pid;
	own->tid = event->ids.tid;

	uint64_t key = request_key(event->socket);
	struct open_span *span = span_numbered(spans, find_request(own, event));

	/* A client may shut down its side after sending a request. */
	if (!event->size)
		return span && !span->trail.taken_at ? forget_request(event->socket) : 0;
	if (own->handshake == HANDSHAKE_FRESH)
		own->hello_size += event->size;
	set_aside(spans, &thread->turns, thread->latest_span, key, event->time);
	thread->latest_span = key;
	thread->socket = event->socket;
	if (!span || span->trail.taken_at)
		return 0;
	span->pid = event->ids.pid;
	span->tid = event->ids.tid;
	span->cpu = bpf_get_smp_processor_id();
	span->trail.size =
		own->answered_at ? event->size + (event->is_unix ? 0 : event->unread) : 0;
	span->goroutine = current_goroutine(shared);
	span->is_in_go = span->goroutine;
	span->is_sampled = mix(key, event->time) >> 32 <= shared->sampled_below;
	trail_begin(&span->trail, &thread->turns, event->time, shared->threshold);
	return 0;
}

/* ---- Sends */

INLINE void raise_doubt(struct accepted_socket *own, uint16_t doubt)
{
	own->doubt = own->doubt > doubt ? own->doubt : doubt;
}

INLINE void take_unasked_send(struct accepted_socket *own, const struct kernel_state *shared,
			      uint64_t time)
{
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());

	if (cpu && own->sent_at && time - own->sent_at >= SHORTEST_PAUSE_IN_REPLY)
		count(&cpu->counts.totals.late_sends, 1);
	own->sent_at = time;
	/* Just after recording began, the send may answer a request that was not seen. */
	if (time - (own->answered_at ?: shared->started_at) >= SHORTEST_PUSH_DELAY) {
		own->has_pushed = true;
		if (own->answered_at)
			raise_doubt(own, DOUBT_AFTER_PUSH);
	}
	own->answered_at = own->answered_at ?: time;
	own->handshake = HANDSHAKE_NONE;
}

INLINE bool is_ticket(struct accepted_socket *own, const struct socket_event *event)
{
	if (own->handshake == HANDSHAKE_FRESH) {
		own->handshake = own->hello_size >= SMALLEST_HELLO && event->size >= SMALLEST_HELLO
					 ? HANDSHAKE_HELLO
					 : HANDSHAKE_NONE;
		return false;
	}
	if (own->handshake == HANDSHAKE_FINISHED && event->size <= LARGEST_TICKETS &&
	    (!own->ticket_size || own->ticket_size == event->size)) {
		own->handshake = own->ticket_size ? HANDSHAKE_NONE : HANDSHAKE_FINISHED;
		own->ticket_size = event->size;
		return true;
	}
	own->handshake = HANDSHAKE_NONE;
	return false;
}

APART int report_request(const struct open_span *span, const struct socket_event *event,
			 bool is_slow)
{
	struct connection *connection = span ? element(&connections, span->index) : NULL;
	struct request_record *record =
		connection && event ? bpf_ringbuf_reserve(&span_ring, sizeof(*record), 0) : NULL;

	if (!record)
		return false;
	fill_head(&record->head, RECORD_REQUEST, event->ids, event->time);
	bpf_probe_read_kernel(&record->span, sizeof(record->span), span);
	bpf_probe_read_kernel(&record->connection, sizeof(record->connection), connection);
	bpf_ringbuf_submit(record, wake_flag(&span_ring, is_slow));
	return true;
}

/* Counts and reports a request that has been answered. Returns whether it was slow. */
APART int time_request(struct accepted_socket *own, const struct socket_event *event,
		       struct open_span *span)
{
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());

	if (!own || !event || !span || !shared || !cpu)
		return 0;

	uint64_t duration = event->time - span->start;
	bool is_slow = duration >= shared->threshold;

	count(&cpu->counts.totals.started, 1);
	if (own->arrived_at && own->arrived_at + LONGEST_SEND < event->time && event->unread)
		raise_doubt(own, DOUBT_AFTER_OVERLAP);
	if (own->doubt) {
		own->doubt--;
		count(&cpu->counts.totals.irregular, 1);
		return 0;
	}
	own->is_unproven &= is_slow;
	span->trail.is_uncounted = is_slow && span->trail.left_at &&
				   (span->trail.may_be_one_way || duration >= SHORTEST_LONG_POLL);
	if (!span->trail.is_uncounted)
		span_counts_add_timed(&cpu->counts, duration);
	if (is_worth_reporting(span, is_slow) && !report_request(span, event, is_slow))
		count(&cpu->counts.totals.unreported, is_slow);
	return is_slow;
}

/* Returns whether a pool's worker has answered a slow request. */
APART int take_send(struct accepted_socket *own, const struct socket_event *event,
		    struct followed_thread *thread)
{
	struct kernel_state *shared = element(&state, 0);
	struct span_table *spans = element(&table, 0);

	if (!own || !event || !thread || !shared || !spans)
		return 0;

	uint64_t key = request_key(event->socket);
	struct open_span *span = span_find(spans, key);

	if (!span || !span->trail.taken_at || event->time < span->trail.taken_at) {
		take_unasked_send(own, shared, event->time);
		return 0;
	}
	if (is_ticket(own, event))
		return 0;
	set_aside(spans, &thread->turns, thread->latest_span, key, event->time);
	thread->latest_span = 0;
	if (!thread->turns.starts_spans && !shared->has_pool)
		shared->has_pool = true;
	span->trail.helper = thread->helper;
	/* Any further reply in this turn of the loop was queued behind this one. */
	if (span->trail.left_at)
		thread->helper.since = thread->helper.until;
	trail_end(spans, span, &thread->turns, current_goroutine(shared), event->time);

	bool is_slow = time_request(own, event, span);

	own->answered_at = own->sent_at = event->time;
	span_release(spans, span);
	if (own->arrived_at)
		open_request(own, event->socket, own->arrived_at);
	return is_slow && !thread->turns.starts_spans;
}

/* The stack at the reply shows which of a worker's calls were the request's, and which an earlier
 * job's. */
INLINE void send_reply_stack(void *context, const struct socket_event *event)
{
	struct kernel_state *shared = element(&state, 0);
	struct stack_record *stack =
		settings.takes_samples && shared
			? take_hit_stack(context, shared, event->ids, bpf_ktime_get_ns())
			: NULL;

	if (stack)
		send_stack(stack);
}

/* When a send's data left. The send may return long after the client has the data, as when an
 * interrupt or a hypervisor takes its CPU. TCP dates the first packet in flight, or else the last
 * that was acknowledged, in microseconds, of which some kernels keep only 32 bits. Returns `now`
 * unless that packet is this send's. */
INLINE uint64_t departure_time(struct accepted_socket *own, struct sock *socket, uint64_t now)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);
	uint64_t flushed_at = own->flushed_at;

	if (!tcp)
		return now;
	own->flushed_at = tcp->snd_nxt == tcp->write_seq ? now : 0;

	uint32_t age_us = (uint32_t)(now / 1000 - tcp->first_tx_mstamp);
	uint64_t departure = now - 1000 * (uint64_t)age_us;

	return flushed_at && departure > flushed_at + 1000 && departure < now ? departure : now;
}

INLINE int on_transfer(void *context, struct sock *socket, int size, bool is_send)
{
	if (size < is_send || !socket || !(is_send || may_be_accepted(socket)) ||
	    !is_stream(socket))
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	struct socket_event event = { .ids = ids_of(task) };
	struct followed_thread *thread = thread_of(task, event.ids);

	if (!thread || !has_started())
		return 0;

	struct accepted_socket *own = bpf_sk_storage_get(&accepted, socket, NULL, 0);
	/* A send wakes the client, which may take the CPU, or read slowly, before the send returns.
	 */
	uint64_t sending_at =
		is_send && thread->sending_to == registers_of(task)->di ? thread->sending_at : 0;

	thread->sending_at = 0;
	describe_event(&event, socket, own, size);
	if (!own && was_accepted(socket))
		own = adopt(socket, &event);
	else if (!own && is_send && !event.unread &&
		 (!event.is_unix || unix_name_of(unix_peer_of(socket))))
		begin_exchange(event.socket, event.ids.pid, event.ids.tid);
	if (!own || own->is_ignored)
		return 0;

	uint64_t now = bpf_ktime_get_ns(), departure = departure_time(own, socket, now);

	event.time = is_send ? departure : now;
	if (sending_at && sending_at < event.time)
		event.time = sending_at;
	if (!is_send)
		take_read(own, &event, thread);
	else if (take_send(own, &event, thread))
		send_reply_stack(context, &event);
	return 0;
}

INLINE int on_read(struct sock *socket, int size, int flags)
{
	return flags & (MSG_PEEK | MSG_ERRQUEUE) ? 0 : on_transfer(NULL, socket, size, false);
}

/* ---- Programs. Linux has had the first three tracepoints since 6.3. */

SEC("tp_btf/sk_data_ready") int on_data_ready(uint64_t *arguments)
{
	return on_data((void *)arguments[0]);
}

SEC("tp_btf/sock_recv_length") int on_recv_length(uint64_t *arguments)
{
	return on_read((void *)arguments[0], (int)arguments[1], (int)arguments[2]);
}

SEC("tp_btf/sock_send_length") int on_send_length(uint64_t *arguments)
{
	return on_transfer(arguments, (void *)arguments[0], (int)arguments[1], true);
}

SEC("fentry/sock_def_readable") int at_sock_def_readable(uint64_t *arguments)
{
	return on_data((void *)arguments[0]);
}

#define AFTER_READ(function)                                                           \
	SEC("fexit/" #function) int at_##function(uint64_t *arguments)                 \
	{                                                                              \
		return on_read(((struct socket *)arguments[0])->sk, (int)arguments[4], \
			       (int)arguments[3]);                                     \
	}
#define AFTER_SEND(function, result)                                               \
	SEC("fexit/" #function) int at_##function(uint64_t *arguments)             \
	{                                                                          \
		return on_transfer(arguments, ((struct socket *)arguments[0])->sk, \
				   (int)arguments[result], true);                  \
	}

AFTER_READ(inet_recvmsg)
AFTER_READ(inet6_recvmsg)
AFTER_READ(unix_stream_recvmsg)
AFTER_SEND(inet_sendmsg, 3)
AFTER_SEND(inet6_sendmsg, 3)
AFTER_SEND(unix_stream_sendmsg, 3)
AFTER_SEND(inet_sendpage, 5)
AFTER_SEND(unix_stream_sendpage, 5)

/* The server has closed the connection, or the client has reset it. */
APART int end_connection(uint64_t socket)
{
	struct kernel_state *shared = element(&state, 0);
	struct cpu_state *cpu = element(&cpus, bpf_get_smp_processor_id());
	struct open_span *span = span_of(request_key(socket));

	if (!shared || !cpu || !span)
		return 0;
	if (bpf_ktime_get_ns() - span->start >= shared->threshold && !span->trail.may_be_one_way)
		count(&cpu->counts.totals.unanswered, 1);
	return forget_request(socket);
}

SEC("tp_btf/inet_sock_set_state") int on_tcp_state(uint64_t *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	uint32_t next = arguments[2];
	uint64_t socket = address_of((void *)arguments[0]);

	if (next == BPF_TCP_FIN_WAIT1 || next == BPF_TCP_LAST_ACK || next == BPF_TCP_CLOSE)
		end_connection(socket);
	if (next != BPF_TCP_SYN_SENT && next != BPF_TCP_LISTEN) {
		end_exchange(socket);
		return 0;
	}

	struct ids ids = ids_of(task);

	if (!thread_of(task, ids))
		return 0;
	if (next == BPF_TCP_LISTEN)
		note_serving();
	else
		begin_exchange(socket, ids.pid, ids.tid);
	return 0;
}

/* The recorder runs this itself, with a connection's socket and inode. */
SEC("raw_tp") int is_socket_open(uint64_t *arguments)
{
	return inode_of_socket(arguments[0]) == arguments[1];
}
