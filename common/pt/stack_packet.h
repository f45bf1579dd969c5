/* At a stack switch the software engine writes two MNT packets, whose payloads the SDM leaves to
 * the implementation. Each is an address that stands for a stack: first the one that is left, then
 * the one that is entered. The Valgrind tool includes this too, so it needs no C library. */
#pragma once

#define STACK_PACKET_ENTERED (1ULL << 63)
