/* Empty functions, on which the recorder tries out its own probes. */
#pragma once

/* Under a uprobe, Linux emulates the first instruction of practice_emulated, and single-steps that
 * of practice_stepped. */
void practice_emulated(void);
void practice_stepped(void);
