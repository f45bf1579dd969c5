#!/bin/sh
# Prints pt-record's CPU time and private memory while it waits for a trigger on a busy target, whose
# second thread also switches in and out about a thousand times a second. It runs here or in the guest.
cpu_ns() {
	cut -d ' ' -f 1 /proc/"$recorder"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'
}

script background spin=900000000000 &
target=$!
sleep 1
pt-record attach -p $target --trigger marker -o /dev/null --ready-fd 3 2> messages 3> ready &
recorder=$!
until [ -s ready ] || [ ! -e /proc/$recorder ]; do sleep 1; done
sleep 5 # while the code is compressed
before=$(cpu_ns)
sleep 20
echo "$(($(cpu_ns) - before)) $(awk '/RssAnon/ { print $2 }' /proc/$recorder/status)" > idle
kill $target
wait $recorder
