#include "pt-decode/pt/jobs/packet_text.h"

#include <inttypes.h>

#include "common/pt/psb.h"
#include "common/ptev/event_text.h"
#include "common/util/text.h"
#include "pt-decode/sideband/threads.h"

static bool has_address(const struct packet *packet)
{
	return packet->type >= PACKET_TIP && packet->type <= PACKET_FUP && packet->detail;
}

static void put_payload(struct buffer *text, const struct packet *packet)
{
	static const char *const modes[] = { "16-bit", "64-bit", "32-bit", "unknown" };

	switch (packet->type) {
	case PACKET_TNT:
		buffer_printf(text, ",bits=");
		for (unsigned i = packet->detail; i--;)
			buffer_append(text, packet->payload >> i & 1 ? "T" : "N", 1);
		break;
	case PACKET_MODE_EXEC:
		buffer_printf(text, ",%s", modes[packet->payload & 3]);
		break;
	case PACKET_TMA:
		buffer_printf(text, ",value=0x%" PRIx64 ",fast_counter=0x%x", packet->payload,
			      packet->detail);
		break;
	case PACKET_BAD ... PACKET_PAD:
	case PACKET_TIP ... PACKET_FUP:
	case PACKET_PSB ... PACKET_OVF:
	case PACKET_STOP:
	case PACKET_EXSTOP:
	case PACKET_BEP:
		break;
	default:
		buffer_printf(text, ",value=0x%" PRIx64, packet->payload);
	}
}

static void put_row(const struct settings *settings, struct job *job, const struct packet *packet,
		    uint64_t offset, uint64_t tsc, const struct traced_thread *thread)
{
	struct buffer *text = &job->result.text;

	if (tsc)
		buffer_printf(text, "%" PRIu64, tsc_to_ns(&settings->info.tsc, tsc));
	else
		buffer_printf(text, "-");
	event_text_put_id(text, thread->pid);
	event_text_put_id(text, thread->tid);
	buffer_printf(text, "\t%s\t-\t", packet_name(packet->type));
	if (has_address(packet))
		buffer_printf(text, "0x%" PRIx64, packet->payload);
	buffer_printf(text, "%s\t-\t-\toffset=%" PRIu64 ",size=%u", has_address(packet) ? "" : "-",
		      offset, packet->size);
	put_payload(text, packet);
	buffer_printf(text, "%s\t", settings->info.modelled_time ? ",modelled" : "");
	escape_field(text, settings->name);
	event_text_put_id(text, job->input.snapshot);
	event_text_put_id(text, job->input.cpu);
	buffer_printf(text, "\t-\t-\t-\t-\t-\n");
}

int packet_text_write(struct error *err, const struct settings *settings, struct job *job)
{
	const struct trace_config config = trace_config_of(settings);
	const struct context *context = job->input.contexts.items;
	struct span bytes = buffer_span(&job->input.trace);

	for (size_t start = 0, end; start < job->input.size; start = end) {
		end = psb_find(bytes, start + PSB_SIZE);
		struct packet_reader reader = { .bytes = cursor_within(bytes, start, end - start),
						.errata = config.errata };
		struct clock clock = { .config = config.clock,
				       .reference = job->input.reference_tsc,
				       .stamp = psb_tsc(bytes, start, job->input.reference_tsc) };

		for (size_t at = start; cursor_left(&reader.bytes);) {
			struct packet packet = packet_read(&reader);
			uint64_t tsc = (clock_take(&clock, &packet), clock_now(&clock)),
				 time = tsc_to_ns(&settings->info.tsc, tsc);

			while (context < &ARRAY_LAST(&job->input.contexts) && context[1].tsc <= tsc)
				context++;
			if (packet.type == PACKET_CUT && end < bytes.size)
				packet.type = PACKET_BAD;
			if (packet.type != PACKET_PAD && packet.type != PACKET_CUT &&
			    at + packet.size > job->input.repeated_size &&
			    (!tsc || (time >= settings->options.from_time &&
				      time <= settings->options.to_time)))
				put_row(settings, job, &packet, job->input.offset + at, tsc,
					context->thread);
			if (packet.type == PACKET_BAD)
				break;
			at += packet.size;
		}
	}
	return buffer_check(err, &job->result.text);
}
