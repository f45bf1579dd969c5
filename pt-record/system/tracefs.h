/* The kernel's tracing file system, which only root may use. */
#pragma once

/* Returns a descriptor of its top folder, or -1 with errno set. Where it is not mounted, the mount
 * that is made belongs to the descriptor, and no other process sees it. */
int tracefs_open(void);
