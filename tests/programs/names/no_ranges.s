# DWARF 4 as old compilers wrote it: the unit has a low_pc of 0, and no high_pc or ranges.
	.file 1 "u.c"
	.text
	.globl _start
	.type _start,@function
_start:	.loc 1 7
	call leaf
	mov $60,%eax
	xor %edi,%edi
	syscall
	.size _start,.-_start
	.type leaf,@function
leaf:	.loc 1 2
	ret
	.size leaf,.-leaf
.Lend:
	.section .debug_abbrev,"",@progbits
	.byte 1,0x11,1, 0x03,0x08, 0x11,0x01, 0x10,0x17, 0,0
	.byte 2,0x2e,0, 0x03,0x08, 0x11,0x01, 0x12,0x01, 0,0, 0
	.section .debug_info,"",@progbits
	.long 2f-1f
1:	.short 4
	.long 0
	.byte 8, 1
	.asciz "u.c"
	.quad 0
	.long 0
	.byte 2
	.asciz "_start"
	.quad _start, leaf
	.byte 0
2:
