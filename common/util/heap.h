/* Tunes the C library's heap for a tool that runs for milliseconds. */
#pragma once

/* Makes the heap's next megabytes use huge pages, where the kernel allows it. A fault for each 4
 * KiB costs ten times as much or more, most of all in a virtual machine. Call this once, early. */
void heap_prefer_huge_pages(void);
