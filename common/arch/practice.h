/* Empty functions, on which the recorder tries out its own probes. */
#pragma once

/* Linux emulates the first instruction of the one under a uprobe, and single-steps the other's. */
void practice_emulated(void);
void practice_stepped(void);
