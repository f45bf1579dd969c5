"""A system call has its number where the code and its callers show it, and none where in doubt."""

import re
from pathlib import Path

import pytest
from decode.decoding import details, raw
from decode.synthetic import OVF, Code, disable, enable, fup, interrupt, psb, tip, tnt
from harness import build_program, decode, need, record, run


def names(events):
    return [details(event).get("name") for event in events if event["kind"] == "syscall"]


def between_marks(calls):
    marks = [index for index, name in enumerate(calls) if name == "getppid"]
    return [calls[start:end] for start, end in zip(marks[::2], marks[1::2], strict=True)]


@pytest.mark.parametrize("compiler, flag", [("gcc", "-Wl,-z,now"), ("gcc", "-static"), ("musl-gcc", "-static")])
def test_the_names_are_those_that_strace_shows(compiler, flag):
    need("strace")
    program = build_program("decode/syscalls.c", "-O2", "-pthread", flag, compiler=compiler)
    run("strace", "-o", "calls", program)
    expected = between_marks(re.findall(r"^\w+", Path("calls").read_text(), re.MULTILINE))
    assert len(expected) == 2 and "read" in expected[0]
    recording = record(program)
    for options in [], ["--branches"], ["--insns"], ["--engine", "libipt"]:
        assert between_marks(names(decode(*options, recording))) == expected


@pytest.mark.parametrize("body, taken, expected", [
    ("mov $39, %eax", "", "getpid"),
    ("xor %eax, %eax", "", "read"),
    ("mov $39, %r8d; jmp 2f; nop; 2: mov %r8d, %eax", "", "getpid"),
    ("mov $39, %eax; jne 1f; mov $39, %eax; 1:", "N", "getpid"),
    ("push $39; sub $16, %rsp; mov %rdi, 8(%rsp); mov 16(%rsp), %rax", "", "getpid"),
    ("mov $39, %ebx; call leaf; mov %ebx, %eax", "T", "getpid"),
    ("mov $39, %eax; jne 1f; mov $110, %eax; 1:", "T", None),
    ("mov $39, %eax; mov $1, %al", "", None),
    ("mov $39, %eax; cmove %edi, %eax", "", None),
    ("mov $39, %edi; call leaf; mov %edi, %eax", "T", None),
    ("push $39; movb $0, 1(%rsp); mov (%rsp), %rax", "", None),
    ("push $39; mov %rsi, (%rdi); mov (%rsp), %rax", "", None),
    ("push $39; and $-32, %rsp; mov (%rsp), %rax", "", None),
    ("mov %edi, %eax", "", None),
])
def test_a_number_within_one_function(body, taken, expected):
    code = Code(f"func main\n{body}\nsyscall\nfunc leaf\nret")
    assert names(raw(code, psb(1000, code.main) + (tnt(taken) if taken else b"") + disable())[0]) == [expected]


@pytest.fixture
def code():
    return Code("""
        func main
        push $1
        call forwards
        push $0
        call forwards
        func forwards
        push 8(%rsp)
        call enters
        pop %rcx
        ret
        func enters
        mov 8(%rsp), %rax
        site: syscall
        after: ret
        func handler
        mov $15, %eax
        syscall
        func interferes
        push $39
        call enters
        jmp handler
    """)


def test_a_number_that_callers_pass_on(code):
    def after(trace):
        return names(raw(code, psb(1000, code.main) + trace + disable())[0])

    second = disable() + enable(code.after) + tnt("TT")
    assert after(second) == ["write", "read"]
    assert after(interrupt(code.enters) + enable(code.enters) + second) == ["write", "read"]
    handled = disable() + enable(code.handler) + disable()
    assert after(handled + enable(code.site) + second) == ["write", "rt_sigreturn", "write", "read"]
    nested = disable() + enable(code.interferes) + disable() + enable(code.after) + tnt("T") + disable()
    assert after(nested + enable(code.site)) == ["write", "getpid", "rt_sigreturn", None]
    assert after(disable() + enable(code.after) + tip(code.main) + OVF + fup(code.enters))[1:] == [None]
