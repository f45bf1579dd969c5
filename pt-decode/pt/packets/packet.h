/* Intel PT packets, as the SDM (volume 3, "Trace Packets and Data Types") lays them out. */
#pragma once

#include "common/util/cursor.h"

enum packet_type {
	PACKET_BAD,
	PACKET_CUT, /* the bytes end inside it */
	PACKET_PAD,
	PACKET_TNT, /* payload: the bits, oldest highest; detail: how many */
	/* For this and the next three, payload: the address; detail: 0 if it is suppressed. */
	PACKET_TIP,
	PACKET_TIP_PGE,
	PACKET_TIP_PGD,
	PACKET_FUP,
	PACKET_MODE_EXEC,
	PACKET_MODE_TSX,
	PACKET_PSB,
	PACKET_PSBEND,
	PACKET_OVF,
	PACKET_TSC,
	PACKET_TMA, /* payload: the crystal clock; detail: the fast counter */
	PACKET_MTC,
	PACKET_CYC,
	PACKET_CBR,
	PACKET_PIP, /* detail: 1 in a guest */
	PACKET_VMCS,
	PACKET_STOP,
	PACKET_MNT,
	PACKET_PTW,
	PACKET_EXSTOP,
	PACKET_MWAIT,
	PACKET_PWRE,
	PACKET_PWRX,
	/* libipt 2.0 does not know the packets from here on. */
	PACKET_CFE,
	PACKET_EVD,
	PACKET_TRIG,
	PACKET_BBP,
	PACKET_BIP,
	PACKET_BEP,
	PACKET_TYPE_COUNT
};

struct packet {
	enum packet_type type;
	uint64_t payload;
	uint32_t detail;
	uint32_t size;
	bool announces_fup; /* the next FUP is part of this packet */
};

/* The errata whose effects look like valid trace, so that the CPU must be known to allow for
 * them. */
struct errata {
	bool skd007, skd022, skz84;
};

struct errata errata_of_cpu(uint64_t family, uint64_t model);

/* Set `bytes` and `errata`, and zero the rest. */
struct packet_reader {
	struct cursor bytes;
	struct errata errata;
	uint64_t last_address;
	size_t block_item_size; /* inside a PEBS block */
};

/* There must be a byte left. */
struct packet packet_read(struct packet_reader *reader);
const char *packet_name(enum packet_type type);

/* The payload sizes of the address packets, by the top three bits of their first byte. */
#define ADDRESS_SIZES ((const uint8_t[8]){ 0, 2, 4, 6, 6, 0, 8, 0 })

/* `bytes` may hold more than the payload. */
static inline uint64_t packet_address(unsigned compression, uint64_t bytes, uint64_t last_address)
{
	static const uint64_t updated[8] = { 0, 0xffff,	    0xffffffff, UINT64_MAX, 0xffffffffffff,
					     0, UINT64_MAX, 0 };
	static const uint8_t sign_bits[8] = { [3] = 16 };
	uint64_t extended =
		(uint64_t)((int64_t)(bytes << sign_bits[compression]) >> sign_bits[compression]);

	return last_address ^ ((last_address ^ extended) & updated[compression]);
}
