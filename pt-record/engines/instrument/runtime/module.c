/* What is linked into the executable, and into each library, that is built with hooks. MIT licence.
 *
 * A site's call reaches 2 GiB, so it goes through a stub here to the one copy of the runtime. */
#include "pt-record/engines/instrument/runtime/protocol.h"

#define TEXT_OF(value) #value
#define TEXT(macro) TEXT_OF(macro)

void pt_tools_load(struct hook_module *module);
void pt_tools_unload(struct hook_module *module);

extern uint8_t pt_tools_stubs[] __attribute__((visibility("hidden")));
struct hook_module pt_tools_module = { .stubs = pt_tools_stubs };

/* clang-format off */
__asm__(".pushsection .text\n"
	".balign 64\n"
	".type pt_tools_stubs, @function\n"
	"pt_tools_stubs:\n"
	".cfi_startproc\n"
	".irp hook, entry, return, tail_call, trigger_entry, trigger_return, trigger_tail_call, until, leap\n"
	"	jmp *pt_tools_\\hook@GOTPCREL(%rip)\n"
	"	.balign " TEXT(STUB_SIZE) ", 0xcc\n"
	".endr\n"
	".cfi_endproc\n"
	".size pt_tools_stubs, . - pt_tools_stubs\n"

	/* The linker sends calls of these functions here, so that a hook can date a longjmp or a
	 * throw, which pass no exit site. */
	".weak __real___cxa_allocate_exception\n"
	".irp name, longjmp, _longjmp, siglongjmp, __longjmp_chk, __cxa_allocate_exception\n"
	"	.weak __wrap_\\name\n"
	"	.hidden __wrap_\\name\n"
	"	.type __wrap_\\name, @function\n"
	"__wrap_\\name:\n"
	"	.cfi_startproc\n"
	"	endbr64\n"
	"	test $0x9bd6e1a8, %eax\n"
	"	jmp __real_\\name@PLT\n"
	"	.cfi_endproc\n"
	"	.size __wrap_\\name, . - __wrap_\\name\n"
	"	.balign " TEXT(LEAP_SIZE) ", 0xcc\n"
	".endr\n"
	".popsection\n"

	/* The note's type is the version. It holds the distances to the module and to the stubs. */
	".pushsection .note.pt-tools, \"a\", @note\n"
	".balign 4\n"
	".long 9, 8, " TEXT(HOOKS_VERSION) "\n"
	".asciz \"" HOOKS_NOTE_NAME "\"\n"
	".balign 4\n"
	".long pt_tools_module - ., pt_tools_stubs - .\n"
	".popsection\n");
/* clang-format on */

/* Before the module's own constructors, and after its destructors. */
static __attribute__((constructor(101))) void load(void)
{
	pt_tools_load(&pt_tools_module);
}

static __attribute__((destructor(101))) void unload(void)
{
	pt_tools_unload(&pt_tools_module);
}
