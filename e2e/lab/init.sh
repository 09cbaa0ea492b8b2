# A machine's first process. It shuts the machine out of what it would share with
# the host's kernel, then becomes systemd.
set -eu
mkdir /run/lab
cd /run/lab

cover() { # cover PATH TEXT
	file=$(mktemp -p /run/lab)
	chmod 644 "$file"
	printf '%s\n' "$2" >"$file"
	mount --bind "$file" "$1"
}

# Only the network's settings belong to the machine.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys

# The kubelet stops unless it finds or can set these.
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/vm/panic_on_oom 0
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
if [ -d /proc/sys/kernel/keys ]; then
	cover /proc/sys/kernel/keys/root_maxkeys 1000000
	cover /proc/sys/kernel/keys/root_maxbytes 25000000
fi

cover /proc/sys/kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"
cover /proc/cmdline "root=/dev/lab"
if [ -e /proc/swaps ]; then
	cover /proc/swaps "Filename Type Size Used Priority"
fi

# The kubelet opens the kernel's log. Writers to a FIFO block unless it is read.
mkfifo /dev/kmsg
# The console is held open too: the lab's end of it closes with the last user.
setsid cat 0<>/dev/kmsg 3>/dev/console >/dev/null 2>&1 &

mount --make-rshared /
cd /
exec /lib/systemd/systemd
