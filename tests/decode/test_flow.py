"""Single packets, errata and errors, on hand-made traces."""

import pytest
from decode.decoding import details, outline, raw
from decode.synthetic import (KERNEL, MODE_32, MODE_64, OVF, PSB, TSX_ABORT, TSX_BEGIN, TSX_COMMIT, Code, cbr,
                              disable, enable, fup, interrupt, psb, ptwrite, tip, tnt, tsc)
from harness import run


@pytest.fixture
def code():
    return Code("""
        func main
        call leaf
        back: call *%rax
        again: jne main
        leave_: syscall
        after: ptwrite %rax
        written: jmp tail
        func leaf
        nop
        done: ret
        func tail
        spin: jmp spin
        func forever
        call forever
    """)


def flow(code, trace, *options):
    return outline(raw(code, psb(1000, code.main) + trace, *options)[0], code)[1:]


ROUND = ["call main>leaf", "return done>back", "call back>leaf", "return done>again"]


def test_compressed_and_uncompressed_returns_give_the_same_events(code):
    end = [*ROUND, "syscall leave_>-"]
    assert flow(code, tnt("T") + tip(code.leaf) + tnt("TN") + disable()) == end
    assert flow(code, tip(code.back) + tip(code.leaf) + tip(code.again) + tnt("N") + disable()) == end


def test_deferred_targets_follow_a_long_tnt(code):
    trace = tnt("TTT" "TTT" "TTN") + tip(code.leaf) * 3 + disable()
    assert flow(code, trace) == [*ROUND * 3, "syscall leave_>-"]


def test_branches_level_shows_each_outcome(code):
    trace = tnt("T") + tip(code.leaf) + tnt("TTT") + tip(code.leaf) + tnt("TN") + disable()
    assert flow(code, trace, "--branches") == [
        *ROUND, "taken again>main", *ROUND, "not-taken again>leave_", "syscall leave_>-"]


def test_an_interrupt_before_a_call_does_not_invent_it(code):
    assert flow(code, interrupt(code.main)) == ["interrupt main>-"]
    assert flow(code, interrupt(code.leaf)) == ["call main>leaf", "interrupt leaf>-"]


@pytest.mark.parametrize("before", [b"", OVF])
def test_overflow_resumes_at_its_fup_far_from_a_psb(code, before):
    assert flow(code, tnt("T") + before + OVF + fup(code.again) + tnt("N") + disable()) == [
        *ROUND[:2], "overflow back>again", "syscall leave_>-"]


def test_overflow_while_tracing_is_off(code):
    assert flow(code, interrupt(code.main) + OVF + enable(code.leave_) + disable()) == [
        "interrupt main>-", "overflow ->leave_", "syscall leave_>-"]


def test_overflow_has_a_length_and_empties_the_return_stack(code):
    events, messages = raw(code, psb(1000, code.leaf) + OVF + tsc(5000) + fup(code.done) + tnt("T"))
    assert details(events[1])["length_ns"] == "4000"
    assert outline(events, code)[1:] == ["overflow leaf>done", "mismatch done>-"]
    assert "2 gaps in the trace: 1 overflow, 1 mismatch" in messages


def test_strict_exits_with_3_on_a_gap(code):
    raw(code, psb(1000, code.leaf) + OVF + fup(code.done))
    assert run("pt-decode", "--raw", "trace.pt", "--elf", code.path, "--strict", status=3).stdout


@pytest.mark.parametrize("erratum", ["SKD007", "SKD010", "APL11", "APL12"])
def test_errata_around_an_overflow(code, erratum):
    trace = {
        "SKD007": b"\xf7" + OVF + fup(code.leave_),
        "SKD010": OVF + tnt("T") + tip(code.leave_),
        "APL11": OVF + disable(code.leaf) + enable(code.leave_),
        "APL12": OVF + fup(code.leaf) + enable(code.leave_),
    }[erratum]
    assert flow(code, trace + disable(), "--cpu", "6/94") == ["overflow main>leave_", "syscall leave_>-"]


def test_bdm70_psb_before_an_enable(code):
    trace = interrupt(code.main) + psb(2000, code.leave_) + enable(code.leave_) + disable()
    assert flow(code, trace) == ["interrupt main>-", "resume ->leave_", "syscall leave_>-"]


def test_bdm64_abort_at_an_address_that_cannot_be_reached(code):
    trace = TSX_ABORT + fup(code.after) + tip(code.leave_) + disable()
    assert flow(code, trace) == ["transaction after>leave_", "syscall leave_>-"]


@pytest.mark.parametrize("lead", [b"", TSX_ABORT])
def test_a_fup_whose_tip_is_lost_takes_no_later_one(lead):
    code = Code("func main\njz .Lon\nnop\n.Lon: jmp *%rax\nfunc first\njmp *%rax\nfunc second\njmp *%rax\nfunc last\nnop")
    trace = lead + fup(code.last) + tnt("T") + tip(code.first) + tip(code.second) + tip(code.last) + interrupt(code.last)
    assert [line.partition(">")[2] for line in flow(code, trace)] == ["first", "second", "last", "-"]


def test_skd022_vm_entry_that_stops_the_trace():
    code = Code("func main\nvmlaunch")
    assert flow(code, interrupt(code.main), "--cpu", "6/85") == ["jump main>-", "untraced"]
    assert flow(code, interrupt(code.main)) == ["interrupt main>-"]


def test_skz84_junk_after_a_corrupt_tma(code):
    trace = b"\x02\x73\x01\x01\x01\x01\x00\x05" + interrupt(code.leaf)
    assert flow(code, trace, "--cpu", "6/85") == ["call main>leaf", "interrupt leaf>-"]
    assert flow(code, trace) == ["bad-packet main>-"]


def test_a_direct_call_out_of_the_filter_with_and_without_its_target(code):
    expected = ["call main>leaf", "untraced", "resume ->back", "interrupt back>-"]
    rest = enable(code.back) + interrupt(code.back)
    assert flow(code, disable(code.leaf) + rest) == expected
    assert flow(code, disable() + rest, "--address-filter", f"{code.main}-{code.leaf}") == expected  # SKL014


def test_transactions(code):
    trace = TSX_BEGIN + fup(code.leaf) + tnt("T") + TSX_COMMIT + fup(code.back) + TSX_BEGIN + fup(code.back)
    events, _ = raw(code, psb(1000, code.main) + trace + TSX_ABORT + fup(code.back) + tip(code.leave_) + disable())
    assert [(line, event["detail"].split(",")[0]) for line, event in zip(outline(events, code), events)
            if event["kind"] == "transaction"] == [
        ("transaction leaf>-", "begin"), ("transaction back>-", "commit"), ("transaction back>-", "begin"),
        ("transaction back>leave_", "abort")]


def test_ptwrite_binds_to_its_instruction(code):
    events, _ = raw(code, psb(1000, code.after) + ptwrite(0xABCDEF0123) + interrupt(code.written))
    assert outline(events, code)[1:] == ["ptwrite after>-", "interrupt written>-"]
    assert details(events[1])["value"] == "0xabcdef0123"


def test_frequency_power_and_paging(code):
    power = b"\x02\xc2" + bytes(8) + b"\x02\x22\x00\x10" + b"\x02\xe2" + fup(code.main) + b"\x02\xa2" + bytes(5)
    paging = b"\x02\x43" + (0xA000 >> 4).to_bytes(6, "little") + b"\x02\xc8\x0b" + bytes(4)
    trace = psb(1000, code.main, cbr(20)) + power + cbr(31) + paging + psb(2000, code.main, cbr(31))
    events, _ = raw(code, trace + interrupt(code.main), "--branches", "--nominal-ratio", "10")
    assert [event["detail"] for event in events[1:-1]] == [
        "mhz=2000", "mwait,value=0x0", "entry,value=0x1000", "stop,value=0x0", "exit,value=0x0", "mhz=3100",
        "cr3,value=0xa000", "vmcs,value=0xb000"]


def test_event_trace_and_pebs_blocks_do_not_derail_the_flow(code):
    block = b"\x02\x63\x01" + b"\x0c" + b"\xff" * 8 + b"\x02\x63\x82" + b"\x14" + b"\xff" * 4 + b"\x02\xb3" + fup(code.done)
    event = b"\x02\x53\x00" + b"\xff" * 8 + b"\x02\x13\x01\x0e"
    interrupts_off = MODE_64 + fup(code.leaf)
    trace = interrupts_off + block + tnt("T") + event + interrupt(code.back)
    assert flow(code, trace) == [*ROUND[:2], "interrupt back>-"]


def test_32_bit_code():
    # In 64-bit mode the first byte would be a prefix of the call.
    code = Code("func main\ninc %eax\ncalls: call leaf\nback: int $0x80\nfunc leaf\nret", bits=32)
    events, _ = raw(code, psb(1000, code.main, mode=MODE_32) + tnt("T") + disable())
    assert outline(events, code)[1:] == ["call calls>leaf", "return leaf>back", "syscall back>-"]


def test_a_32_bit_branch_wraps_around():
    code = Code("func main\n.byte 0xe8\n.long 0xe0000000 - (0x401000 + 5)", bits=32)
    events, _ = raw(code, psb(1000, code.main, mode=MODE_32) + interrupt(0xE0000000))
    assert outline(events, code)[1:] == ["call main>0xe0000000", "interrupt 0xe0000000>-"]


def test_a_wrong_bit_costs_only_the_trace_up_to_the_next_address(code):
    assert flow(code, tnt("N") + tip(code.leave_) + disable()) == [
        "call main>leaf", "mismatch done>leave_", "syscall leave_>-"]


def test_no_recovery_at_a_target_that_may_have_been_deferred(code):
    trace = tnt("NTTTTTT") + tip(code.leave_) + interrupt(code.again)
    assert flow(code, trace) == ["call main>leaf", "mismatch done>again", "interrupt again>-"]


def test_a_bad_packet_costs_the_trace_up_to_the_next_psb(code):
    trace = b"\x02\xff" + tip(code.leaf) + psb(2000, code.leave_) + disable()
    assert flow(code, trace) == ["bad-packet main>leave_", "syscall leave_>-"]


def test_two_enables_in_a_row(code):
    assert flow(code, enable(code.leave_) + disable() + enable(code.main) + enable(code.leave_) + disable())[-2:] == [
        "bad-packet main>leave_", "syscall leave_>-"]


@pytest.mark.parametrize("loop", ["spin", "forever"])
def test_a_loop_that_uses_no_trace_cannot_hang_the_decoder(code, loop):
    start = psb(1000, code.labels[loop])
    events, _ = raw(code, start + tnt("T") + tip(code.leave_) + disable())
    assert outline(events, code)[1:] == ["mismatch ->leave_", "syscall leave_>-"]
    assert len(raw(code, start + interrupt(code.labels[loop]))[0]) == 2


def test_missing_code_is_one_gap_with_a_remedy(code):
    events, messages = raw(code, psb(1000, code.back) + tip(0x7000) + tnt("TT") + tip(0x8000) + tip(code.leave_) + disable())
    assert outline(events, code)[1:] == ["call back>0x7000", "no-code 0x7000>leave_", "syscall leave_>-"]
    assert "no code is known at 0x7000" in messages and "--elf" in messages


def test_a_return_whose_call_was_lost_does_not_blame_its_own_file(code):
    events, messages = raw(code, psb(1000, code.back) + tip(0x7000) + tip(code.leaf) + tnt("T") + tip(code.leave_))
    assert outline(events, code)[2:] == ["no-code 0x7000>leaf", "no-code ->leave_"] and "does not fit" not in messages


def test_a_near_branch_into_a_kernel_without_text(code):
    assert flow(code, tip(KERNEL) + tnt("T") + tip(code.leave_)) == [
        "call main>leaf", f"return done>{KERNEL:#x}", "resume ->leave_"]


def test_a_kernel_without_text_is_no_gap_and_keeps_the_return_stack(code):
    kernel = tip(KERNEL) + tnt("TNT") + tip(KERNEL + 99) + fup(KERNEL + 5) + tip(KERNEL + 7) + tnt("N")
    events, messages = raw(code, psb(1000, code.main) + fup(code.leaf) + kernel + tip(code.leaf) + tnt("T"))
    assert outline(events, code)[1:] == ["call main>leaf", f"interrupt leaf>{KERNEL:#x}", "resume ->leaf", "return done>back"]
    assert "no-kernel-text" in details(events[2]) and "gap" not in messages


def test_a_psb_with_no_end_still_starts_the_trace(code):
    events, _ = raw(code, b"\x02\x82" + PSB + tsc(1000) + MODE_64 + fup(code.main) + tnt("T"))
    assert outline(events, code) == ["resume ->main", *ROUND[:2]]


def test_disassembly_and_counts(code):
    trace = psb(1000, code.main, cbr(10)) + b"\x53" + tnt("T") + b"\x2b" + interrupt(code.back)
    events, _ = raw(code, trace, "--disassemble")
    assert [event["text"] for event in events if event["kind"] == "insn"] == [f"call {code.leaf:#x}", "nop", "ret"]
    events, _ = raw(code, trace, "--counts")
    assert [details(event)["insns"] for event in events] == ["0", "0", "1", "2", "0"]
    assert sum(int(details(event)["cycles"]) for event in events) == 15


def test_system_calls_are_numbered_only_where_the_code_is_sure():
    code = Code("""
        func direct
        mov $39, %eax
        syscall
        func retried
        mov $202, %r8d
        1: mov %r8d, %eax
        retry: syscall
        jmp 1b
        func either
        mov $1, %eax
        jne 1f
        mov $3, %eax
        1: unsure: syscall
    """)
    trace = b"".join(enable(address) + disable() for address in (code.direct, code.retry, code.unsure))
    events, _ = raw(code, psb(1000) + trace)
    assert [details(event).get("name") for event in events if event["kind"] == "syscall"] == ["getpid", "futex", None]


@pytest.mark.parametrize("depth", [0, 100])
def test_a_return_lands_in_the_mode_of_the_moment(depth):
    code = Code("""
        func main
        call nest
        back: .byte 0x48, 0xb8, 0, 0, 0, 0  # in 32-bit mode, the immediate is four bytes shorter
        short_end: ret
        .byte 0x90, 0x90, 0x90
        long_end: jmp *%rax
        func nest
        jz 1f
        call nest
        1: jmp *%rax
        func leaf
        ret
    """)
    down = tnt("N") * depth + tnt("T")
    in_32_bits = psb(1000, code.main) + down + MODE_32 + tip(code.leaf) + tnt("T") + tip(code.leaf)
    in_64_bits = psb(2000) + enable(code.back) + tip(code.leaf)
    events, _ = raw(code, in_32_bits + interrupt(code.leaf) + in_64_bits, "--branches")
    assert outline(events, code)[-1] == "jump long_end>leaf"
    assert "gap" not in {event["kind"] for event in events}
