# shellcheck shell=dash
# What every scenario in the guest may call. Most leave trace.ptrec, the recorder's exit status and
# its messages in the current folder.

# Without starting a process, which would take the emulator longer than the wait.
doze() {
	# shellcheck disable=SC3045 # BusyBox has -t
	read -r -t 0.02 _ <> /silence || true
}

await() {
	until [ -e "$1" ]; do doze; done
}

# device PARAMETER [VALUE]: gives the stand-in device one of its habits.
device() {
	echo "${2:-y}" > "/sys/module/stand_in_pt/parameters/$1"
}

record() {
	pt-record run --embed none -o trace.ptrec "$@" 2> messages
	echo $? > status
}

as_user() {
	su user -c "$*" 2> messages
	echo $? > status
}

# start_target COMMAND...: the target should create `started` when it may be attached to.
start_target() {
	"$@" &
	target=$!
	echo $target > pid
	await started
}

# start_recorder OPTIONS...: returns when the trace has begun.
start_recorder() {
	rm -f ready
	$wrapper pt-record attach --embed none -o trace.ptrec --ready-fd 3 "$@" 2> messages 3> ready &
	recorder=$!
	until [ -s ready ] || [ ! -e /proc/$recorder ]; do doze; done
}
wrapper= # a command to run the recorder under

attach() {
	start_recorder -p "$target" "$@"
}

await_recorder() {
	wait "$recorder"
	echo $? > status
}

await_both() {
	await_recorder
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
