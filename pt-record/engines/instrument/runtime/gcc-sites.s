# The assembler reads this before the output of GCC, which can only emit calls at a function's
# entry and exits. Each of those becomes `test $MARK,%eax`, which does nothing and which pt-record
# can find. Every other call stays as it is. MIT licence.
.ifndef .Lpt_tools_sites
.set .Lpt_tools_sites, 1
.macro pt_tools_define_call
.macro call target:vararg
	.ifc "\target", "__return__"
		.byte 0xa9, 0xa7, 0xe1, 0xd6, 0x9b
		.exitm
	.endif
	.ifc "\target", "pt_tools_needs_its_specs"
		.byte 0xa9, 0xa6, 0xe1, 0xd6, 0x9b
		.exitm
	.endif
	.ifc "\target", "*pt_tools_needs_its_specs@GOTPCREL(%rip)"
		.byte 0xa9, 0xa6, 0xe1, 0xd6, 0x9b
		.exitm
	.endif
	# While the macro exists, no spelling of the instruction suits every assembler and syntax.
	.purgem call
	call \target
	pt_tools_define_call
.endm
.endm
pt_tools_define_call
.endif
