/* Tunes the C library's heap for a tool that runs for milliseconds. */
#pragma once

/* Has the heap's next megabytes come in huge pages, where the kernel allows it. A fault for each
 * 4 KiB costs ten times as much or more, most of all in a virtual machine. Call it once, early. */
void heap_prefer_huge_pages(void);
