#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It reads scenarios from the second serial port, runs each in an empty
# folder, and sends the folder back. A message in either direction is a line with its size, then it.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tracefs trace /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
echo +pids > /sys/fs/cgroup/cgroup.subtree_control # or perf_event is not handed down either
mount -t devtmpfs dev /dev
chmod 1777 /tmp
mkfifo -m 666 /silence
insmod /stand_in_pt.ko
exec 3<> /dev/ttyS1
stty raw -echo <&3
echo ready >&3
while read -r size <&3; do
	{ cat /library.sh; head -c "$size" <&3; } > /tmp/scenario
	mkdir -m 777 /tmp/out
	cd /tmp/out || exit
	setsid timeout -s KILL 300 sh /tmp/scenario < /dev/null > output 2>&1 3>&- &
	wait $! || [ $? != 137 ] || echo "gave up on the scenario" >> output
	kill -KILL -$! 2> /dev/null # whatever the scenario has left running
	dmesg -c >kernel.log && mv kernel.log dmesg
	tar cz . > /tmp/folder
	wc -c < /tmp/folder >&3
	cat /tmp/folder >&3
	cd / && rm -rf /tmp/*
	echo 2 > /proc/sys/kernel/perf_event_paranoid
	for habit in timing in_vmx one_region calls; do
		echo n > /sys/module/stand_in_pt/parameters/$habit
	done
done
