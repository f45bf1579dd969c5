#!/bin/sh
# Runs in the guest. Each scenario leaves trace.ptrec, its exit status and its messages in a folder
# of its own, and test_guest.py judges them.
# shellcheck disable=SC2016 # the inner shells expand what is quoted

begin() {
	echo "$(cut -d ' ' -f 1 /proc/uptime) $1"
	mkdir -m 777 "/tmp/out/$1"
	cd "/tmp/out/$1" || exit
}

await() {
	for _ in $(seq 3000); do
		[ -e "$1" ] && [ "$(cat "$1")" = "$2" ] && return
		usleep 20000
	done
	echo "gave up waiting for $1"
}

record() {
	pt-record run --embed none -o trace.ptrec "$@" 2> messages
	echo $? > status
}

scenario() {
	begin "$1"
	shift
	record "$@"
}

# start_target NAME PROGRAM WORDS...: the target should create `started` when it may be attached to.
start_target() {
	begin "$1"
	shift
	"$@" &
	target=$!
	echo $target > pid
	await started ""
}

attach() {
	pt-record attach -p "$target" --embed none -o trace.ptrec --ready-fd 3 "$@" 2> messages 3> ready &
	recorder=$!
	await ready ready
}

await_both() {
	wait "$recorder"
	echo $? > status
	touch end
	wait "$target"
	echo $? > target-status
}

# For a recording that holds the kernel's text, which is too large for the serial port.
keep_only_listings() {
	items trace.ptrec | cut -c 1-200 | grep -v sideband > listing
	pt-record info trace.ptrec > description
	pt-decode --insns trace.ptrec | pt-symbolize --text > events
	rm trace.ptrec
}

as_user() {
	su user -c "$*" 2> messages
	echo $? > status
}

scenario full --full-execution -- script blocks=2000 threads=500 fork=300 blocks=100 exit=7
scenario full-per-thread --full-execution --per-thread -- script blocks=2000 threads=100
scenario full-small-ring --full-execution --snapshot-size 64K -- \
	script blocks=300 sleep=300 blocks=600 sleep=300 blocks=600 sleep=300 blocks=600 sleep=300 blocks=600
scenario churn --full-execution -- script churn=60
scenario two-cpus -- script pin=0 blocks=100 pin=1 blocks=100 pin=0 blocks=100
scenario wrap --snapshot-size 32K -- script pin=0 blocks=5000
scenario overlap --snapshot-size 64K -- script pin=0 blocks=500 signal-parent=12 sleep=1500 blocks=500
scenario crash -- script blocks=100 crash
scenario child-crash -- sh -c 'script blocks=10 crash; script blocks=20; yes | true; exit 3'
scenario child-crash-full --full-execution -- sh -c 'script blocks=10 crash; script blocks=20; exit 3'
scenario handled-fault -- sh -c 'trap "exit 4" SEGV; kill -SEGV $$; exit 1'
scenario forked-early --trigger landmark -- sh -c 'kill -STOP $PPID; visitor detach touch=forked await=go hit=6 touch=end;
	until [ -e forked ]; do usleep 5000; done; kill -CONT $PPID; sleep 2; touch go; script await=end'
scenario exec --trigger marker -- sh -c 'exec script blocks=10 sleep=1500 hit=3'
scenario trigger --trigger marker -- script blocks=100 hit=41 blocks=10 sleep=500 hit=50 exit=3
scenario trigger-library --trigger getppid -- script blocks=10 signal-parent=0
scenario trigger-plugin --trigger plugin_entry -- script plugin=/lib/plugin.so
cp /bin/script /tmp/set-id
chown user /tmp/set-id
chmod u+s /tmp/set-id
scenario set-id -- /tmp/set-id touch=ran
scenario trigger-offset --trigger "$(cat /offset-trigger)" -- script blocks=10 hit=12
scenario trigger-new-thread --trigger marker -- script thread-hit=9
scenario trigger-indicator --trigger . -- script blocks=10 indicate=5
scenario trigger-silent --trigger marker -- script blocks=10
scenario trigger-left-ring --trigger marker --snapshot-size 4K -- \
	script pin=0 signal-parent=19 sleep=200 hit=1 blocks=1000 signal-parent=18 sleep=500
scenario trigger-in-kernel --trigger marker --per-thread --snapshot-size 4K -- \
	script blocks=50 signal-parent=19 sleep=200 hit=1 blocks=1000 signal-parent=18 sleep=500
scenario multi-in-kernel --trigger marker --per-thread --multi-snapshot -- \
	script blocks=10 hit=1 sleep=1000 blocks=10 hit=2 sleep=1000 blocks=10 hit=3 sleep=1000
scenario multi --trigger marker --multi-snapshot -- \
	script blocks=10 hit=1 sleep=1000 blocks=10 hit=2 sleep=1000 blocks=10 hit=3 sleep=1000
scenario slow --trigger timed --slower-than 800ms -- script slow=300 calls=20 sleep=500 slow=1000 calls=5
scenario slow-per-thread --trigger timed --slower-than 800ms --per-thread -- script slow=300 slow=1000
scenario slow-tail --trigger ping --slower-than 900ms -- script tail=100 tail=300
scenario slowest --trigger timed --slower-than 200ms --keep-slowest 2 -- \
	script slow=300 slow=1500 slow=400 slow=1000 slow=300
begin slow-hot
cut -d ' ' -f 1 /proc/uptime > began
record --trigger timed --slower-than 100s -- script calls=12000
cut -d ' ' -f 1 /proc/uptime > ended
scenario generated -- script generate=3 sleep=1500 generate=9 signal-parent=12 sleep=1000
scenario code-then-data -- visitor mapped=2 sleep=1500 data=private signal-parent=12 sleep=1000
scenario jitdump -- visitor dumped=2 dumped=3 dumped=4
scenario jitdump-full --full-execution -- visitor dumped=2 dumped=3 sleep=300 dumped=4
scenario terms --timer-resolution HIGH --pt-terms mtc_period=6,psb_period=1 --ptwrite -- script blocks=10
scenario bad-term --pt-terms mtc_period=1 -- script touch=ran
scenario filter --address-filter marker --address-filter libc -- script blocks=10
scenario too-many-filters --address-filter marker --address-filter timed --address-filter libc -- script touch=ran
scenario kernel --trace-include-kernel -- script blocks=10
keep_only_listings
scenario kernel-only --trace-kernel-only --trigger landmark -- \
	visitor "visit=0x$(awk '$3 == "__x64_sys_getpid" { print $1 }' /proc/kallsyms)" hit=1
keep_only_listings

for name in software real; do
	[ -e "/replay/$name.pt" ] &&
		scenario "replay-$name" --embed code --full-execution -- replay "/replay/$name" "/replay/$name.pt"
done

start_target attach script background touch=started await=go blocks=200 threads=100 await=end
attach --full-execution
touch go
sleep 2
kill -INT $recorder
await_both

start_target attach-churn script background-churn background-churn touch=started await=end
attach --full-execution --duration 1s
await_both

start_target attach-single script background touch=started await=go blocks=50 touch=written await=end
attach --single-thread
touch go
await written ""
kill -TERM $recorder
await_both

start_target attach-trigger script background touch=started await=go thread-hit=6 await=end
attach --trigger marker
touch go
await_both

start_target hot script touch=started await=go hot=100000000
attach --trigger marker --max-snapshots 5 --snapshot-size 16K
touch go
wait $recorder
echo $? > status
kill $target

cp /bin/script /tmp/doomed
start_target deleted /tmp/doomed touch=started await=go blocks=10 hit=4 await=end
rm /tmp/doomed
attach --trigger marker
touch go
await_both

start_target attach-jitdump visitor dumped=2 touch=started await=go dumped=3 dumped=4
attach
touch go
await_both

start_target main-thread-gone visitor leave-main sleep=200 touch=started await=go visit mapped=3 hit=2 await=end
attach --trigger landmark --embed code
touch go
await_both

start_target slow-migrated script pin=0 background touch=started await=go touch=written slow=3000 await=end
attach --trigger timed --slower-than 2s --snapshot-size 4K
touch go
await written ""
usleep 500000
taskset -p 2 $target > /dev/null
await_both

# start_two NAME WORDS...: the first process exits early, and the second then acts on the words.
start_two() {
	name=$1
	shift
	start_target "$name" script touch=started await=go blocks=10
	first=$target
	cp /bin/script other
	./other touch=also-started await=first-ended "$@" &
	second=$!
	await also-started ""
	target="$first $second"
}

finish_two() {
	touch go
	wait "$first"
	touch first-ended
	target=$second
	await_both
	rm other
}

start_two several blocks=20 threads=30
attach --full-execution
finish_two

start_two several-trigger blocks=20 hit=5 await=end
attach --trigger marker
finish_two

start_two several-slow slow=300 slow=1000 await=end
attach --trigger timed --slower-than 800ms --per-thread
finish_two

# Its own pids and mounts. The programs and /tmp exist only inside, and `brief` is gone before the
# recorder learns of it.
start_target container unshare -m -p -f sh -c 'mkdir /etc/box && mount -t tmpfs none /etc/box &&
	cp /bin/visitor /etc/box/inner && cp /bin/visitor /etc/box/brief && mount -t tmpfs none /tmp &&
	/etc/box/inner touch=started await=go && /etc/box/brief visit && touch written &&
	exec /etc/box/inner await=again sleep=1500 visit mapped=3 hit=8 await=end'
outside=$target
read -r target < "/proc/$outside/task/$outside/children"
attach --trigger landmark --embed code
kill -STOP $recorder
touch go
await written ""
kill -CONT $recorder
touch again
target=$outside
await_both

start_target killed-target script touch=started await=go blocks=100 touch=written await=end
attach
touch go
await written ""
kill -KILL $target
await_both

start_target reaped-crash script touch=started await=go blocks=100 crash
attach
kill -STOP $recorder
touch go
wait $target
kill -CONT $recorder
wait $recorder
echo $? > status

start_target killed-recorder script touch=started await=go calls=50 hit=1 blocks=100 exit=5
attach --trigger timed --slower-than 1s
pt-record attach -p $target -o second.ptrec 2> second-messages
kill -KILL $recorder
wait $recorder
attach --trigger marker
touch go
await_both

start_target full-ring script pin=0 touch=started await=go blocks=3000 touch=written await=again \
	blocks=100 touch=rewritten await=end
attach --full-execution --snapshot-size 16K
kill -STOP $recorder
touch go
await written ""
kill -CONT $recorder
sleep 2
touch again
await rewritten ""
kill -INT $recorder
await_both

start_target lost-hits script touch=started await=go slow=300 touch=written await=again calls=10000 \
	touch=rewritten await=end
attach --trigger timed --slower-than 200ms --multi-snapshot
touch go
await written ""
kill -STOP $recorder
touch again
await rewritten ""
kill -CONT $recorder
kill -INT $recorder
await_both

start_target closed-output script background touch=started await=end
pt-record attach -p $target --full-execution --embed none 2> messages | head -c 100 > /dev/null
touch end
wait $target
echo $? > target-status

# More trace than the recorder will hold for a reader, which begins only when the target is through.
start_target stalled-reader sh -c 'script touch=started await=go
	for _ in $(seq 50); do dd if=/bin/busybox of=/dev/stand_in_pt bs=64k 2> /dev/null; done'
pt-record attach -p $target --full-execution --embed none --ready-fd 3 2> messages 3> ready |
	(await finished "" && pt-record verify > report) &
await ready ready
touch go
wait $target
echo $? > target-status
touch finished
wait

start_target stdin-eof script background touch=started await=end
sleep 1 | pt-record attach -p $target --stop-on-stdin-eof --embed none -o trace.ptrec 2> messages
echo $? > status

begin check
pt-record check > report
echo $? > status

for level in 3 2 1 0 -1; do
	echo $level > /proc/sys/kernel/perf_event_paranoid
	begin "paranoid$level"
	as_user pt-record --embed none -o trace.ptrec --trigger marker -- script blocks=10 touch=ran hit=1
	begin "paranoid$level-kernel"
	as_user pt-record --embed none -o trace.ptrec --trace-include-kernel -- script blocks=10
	rm -f trace.ptrec
done

echo 2 > /proc/sys/kernel/perf_event_paranoid
begin other-user
as_user pt-record attach -p $target -o trace.ptrec
touch ../stdin-eof/end
begin unreaped-crash
as_user 'pt-record --embed none -o trace.ptrec -- sh -c "script sleep=500 blocks=10 crash & exec script sleep=2500"'
begin little-memory
as_user 'ulimit -l 64; pt-record --embed none -o trace.ptrec -- script blocks=10'
begin too-little-memory
as_user 'ulimit -l 64; pt-record --snapshot-size 4M -o trace.ptrec -- script touch=ran'

for mode in full snapshot kernel kernel-only; do
	begin "attributes-$mode"
	case $mode in
	full) set -- --full-execution ;;
	snapshot) set -- --per-thread ;;
	kernel) set -- --full-execution --trace-include-kernel ;;
	kernel-only) set -- --full-execution --trace-kernel-only ;;
	esac
	strace -f --seccomp-bpf -v -e trace=perf_event_open -o calls \
		pt-record --timer-resolution low --embed none "$@" -o /dev/null -- script
done
