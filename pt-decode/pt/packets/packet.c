#include "pt-decode/pt/packets/packet.h"

#include <intel-pt.h>

#include "common/pt/psb.h"

struct errata errata_of_cpu(uint64_t family, uint64_t model)
{
	struct pt_cpu cpu = { .vendor = pcv_intel,
			      .family = (uint16_t)family,
			      .model = (uint8_t)model };
	bool is_server = model == 0x55 || model == 0x6a || model == 0x6c || model == 0x8f ||
			 model == 0xad || model == 0xae || model == 0xcf;
	struct pt_errata known = { 0 };

	/* Every big core that is newer than libipt's list has SKD022. */
	if (pt_cpu_errata(&known, &cpu) < 0)
		known.skd022 = family > 6 || (family == 6 && model >= 0x66);
	return (struct errata){ known.skd007, known.skd022,
				family == 0x13 || (family == 6 && is_server) };
}

const char *packet_name(enum packet_type type)
{
	static const char *const names[PACKET_TYPE_COUNT] = {
		"bad", "cut",	    "pad",	"tnt",	 "tip",	   "tip.pge", "tip.pgd",
		"fup", "mode.exec", "mode.tsx", "psb",	 "psbend", "ovf",     "tsc",
		"tma", "mtc",	    "cyc",	"cbr",	 "pip",	   "vmcs",    "stop",
		"mnt", "ptw",	    "exstop",	"mwait", "pwre",   "pwrx",    "cfe",
		"evd", "trig",	    "bbp",	"bip",	 "bep",
	};

	return names[type];
}

static struct packet plain(enum packet_type type, struct cursor *bytes, size_t payload_size)
{
	return (struct packet){ .type = type, .payload = cursor_number(bytes, payload_size) };
}

/* The highest set bit only marks where the branches' bits begin. */
static struct packet read_tnt(uint64_t bits)
{
	if (!bits)
		return (struct packet){ .type = PACKET_BAD };
	unsigned count = 63 - (unsigned)__builtin_clzll(bits);

	return (struct packet){ .type = PACKET_TNT,
				.payload = bits ^ UINT64_C(1) << count,
				.detail = count };
}

static struct packet read_address(struct packet_reader *reader, enum packet_type type,
				  unsigned compression)
{
	struct packet packet = plain(type, &reader->bytes, ADDRESS_SIZES[compression]);

	if (compression == 5 || compression == 7)
		packet.type = PACKET_BAD;
	else if (compression)
		packet.payload = reader->last_address =
			packet_address(compression, packet.payload, reader->last_address);
	packet.detail = compression;
	return packet;
}

static struct packet read_cyc(struct packet_reader *reader, uint8_t first)
{
	struct packet packet = { .type = PACKET_CYC, .payload = first >> 3 };
	struct cursor ahead = reader->bytes;
	bool more = first & 4;

	/* SKD007: an OVF can take the place of a CYC's later bytes. */
	if (more && reader->errata.skd007 && cursor_u16(&ahead) == 0xf302)
		return (struct packet){ .type = PACKET_PAD };
	for (unsigned shift = 5; more; shift += 7) {
		uint8_t next = cursor_u8(&reader->bytes);

		if (shift >= 64)
			return (struct packet){ .type = PACKET_BAD };
		packet.payload |= (uint64_t)(next >> 1) << shift;
		more = next & 1;
	}
	return packet;
}

static struct packet read_tma(struct packet_reader *reader)
{
	uint64_t fields = cursor_number(&reader->bytes, 5);

	/* SKZ84: in a guest, a TMA can be garbage, which sets reserved bits, and a junk byte
	 * follows. */
	if (fields & 0xfe00ff0000) {
		cursor_take(&reader->bytes, reader->errata.skz84);
		return (struct packet){ .type = reader->errata.skz84 ? PACKET_PAD : PACKET_BAD };
	}
	return (struct packet){ .type = PACKET_TMA,
				.payload = fields & 0xffff,
				.detail = (uint32_t)(fields >> 24) };
}

static struct packet read_psb(struct packet_reader *reader)
{
	reader->last_address = 0;
	for (int i = 1; i < PSB_SIZE / 2; i++) {
		if (cursor_u16(&reader->bytes) != 0x8202)
			return (struct packet){ .type = PACKET_BAD };
	}
	return (struct packet){ .type = PACKET_PSB };
}

static struct packet read_extended(struct packet_reader *reader)
{
	static const struct {
		uint8_t type, payload_size;
	} simple[256] = {
		[0x03] = { PACKET_CBR, 2 },    [0x12] = { PACKET_PTW, 4 },
		[0x92] = { PACKET_PTW, 4 },    [0x32] = { PACKET_PTW, 8 },
		[0xb2] = { PACKET_PTW, 8 },    [0x13] = { PACKET_CFE, 2 },
		[0x22] = { PACKET_PWRE, 2 },   [0x23] = { PACKET_PSBEND, 0 },
		[0x33] = { PACKET_BEP, 0 },    [0xb3] = { PACKET_BEP, 0 },
		[0x43] = { PACKET_PIP, 6 },    [0x62] = { PACKET_EXSTOP, 0 },
		[0xe2] = { PACKET_EXSTOP, 0 }, [0x63] = { PACKET_BBP, 1 },
		[0x83] = { PACKET_STOP, 0 },   [0xa2] = { PACKET_PWRX, 5 },
		[0xc2] = { PACKET_MWAIT, 8 },  [0xc8] = { PACKET_VMCS, 5 },
		[0xf3] = { PACKET_OVF, 0 },
	};
	struct cursor *bytes = &reader->bytes;
	uint8_t second = cursor_u8(bytes);
	struct packet packet = plain(simple[second].type, bytes, simple[second].payload_size);

	switch (second) {
	case 0x82:
		return read_psb(reader);
	case 0xa3:
		return read_tnt(cursor_number(bytes, 6));
	case 0x73:
		return read_tma(reader);
	case 0xc3:
		return cursor_u8(bytes) == 0x88 ? plain(PACKET_MNT, bytes, 8) : packet;
	case 0x53:
		cursor_u8(bytes); /* which datum it is */
		return plain(PACKET_EVD, bytes, 8);
	case 0x03:
		packet.payload &= 0xff;
		break;
	case 0x43:
		packet.detail = packet.payload & 1;
		packet.payload = packet.payload >> 1 << 5;
		break;
	case 0xc8:
		packet.payload <<= 12;
		break;
	default:
		packet.announces_fup = second == 0x92 || second == 0xb2 || second == 0xb3 ||
				       second == 0xe2 ||
				       (second == 0x13 && (packet.payload & 0x80));
	}
	return packet;
}

static struct packet read_by_first_byte(struct packet_reader *reader, uint8_t first)
{
	struct cursor *bytes = &reader->bytes;
	struct packet packet = { .type = PACKET_BAD };

	if (reader->block_item_size && (first & 7) == 4)
		return plain(PACKET_BIP, bytes, reader->block_item_size);
	if (first == 0x00 || first == 0x02)
		return first ? read_extended(reader) : plain(PACKET_PAD, bytes, 0);
	if (!(first & 1))
		return read_tnt(first >> 1);
	if (first & 2)
		return read_cyc(reader, first);
	switch (first & 0x1f) {
	case 0x0d:
		return read_address(reader, PACKET_TIP, first >> 5);
	case 0x11:
		return read_address(reader, PACKET_TIP_PGE, first >> 5);
	case 0x01:
		return read_address(reader, PACKET_TIP_PGD, first >> 5);
	case 0x1d:
		return read_address(reader, PACKET_FUP, first >> 5);
	default:
		break;
	}
	if (first == 0x19 || first == 0x59)
		return first == 0x19 ? plain(PACKET_TSC, bytes, 7) : plain(PACKET_MTC, bytes, 1);
	if (first == 0x99) {
		packet.payload = cursor_u8(bytes);
		if (packet.payload < 0x40)
			packet.type = packet.payload & 0x20 ? PACKET_MODE_TSX : PACKET_MODE_EXEC;
		packet.payload &= 0x1f;
	} else if (first == 0xd9) {
		packet = plain(PACKET_TRIG, bytes, 2);
		packet.announces_fup = packet.payload & 0x80;
		cursor_take(bytes, packet.payload & 0x40 ? 2 : 0);
	}
	return packet;
}

struct packet packet_read(struct packet_reader *reader)
{
	size_t left = cursor_left(&reader->bytes);
	struct packet packet = read_by_first_byte(reader, cursor_u8(&reader->bytes));

	packet.size = (uint32_t)(left - cursor_left(&reader->bytes));
	if (reader->bytes.overrun)
		packet.type = PACKET_CUT;
	if (packet.type == PACKET_BBP)
		reader->block_item_size = packet.payload & 0x80 ? 4 : 8;
	else if (packet.type == PACKET_BEP || packet.type == PACKET_OVF ||
		 packet.type == PACKET_PSB ||
		 (packet.type >= PACKET_TNT && packet.type <= PACKET_TIP_PGD))
		reader->block_item_size = 0;
	return packet;
}
