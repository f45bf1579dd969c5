#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tracefs trace /sys/kernel/tracing
mount -t devtmpfs dev /dev
chmod 1777 /tmp
insmod /stand_in_pt.ko
mkdir /tmp/out
(cd /tmp/out && sh /scenarios.sh)
dmesg > /tmp/out/dmesg
stty -F /dev/ttyS1 raw -echo
tar cz -C /tmp/out . > /dev/ttyS1
echo "scenarios finished"
reboot -f
