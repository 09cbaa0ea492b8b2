# Makes vmlinuz, initrd and cloud.qcow2 in the working folder, from the layers in $1. It runs in a
# mount namespace of its own, and needs no loop device. A script for one system follows it, which
# edits $root and calls make_disk.
mkdir scratch scratch/upper scratch/work scratch/root
root=$PWD/scratch/root
mount -t overlay -o "lowerdir=$1,upperdir=$PWD/scratch/upper,workdir=$PWD/scratch/work" overlay "$root"
release=$(ls "$root/lib/modules")
disk=scratch/disk

put() {
	mkdir -p "$root${1%/*}"
	rm -f "$root$1"
	cat >"$root$1"
}
write() { dd of=$disk conv=notrunc status=none oflag=seek_bytes seek="$1"; }
grub() { chroot "$root" grub-mkimage -c /tmp/grub.cfg -p /boot/grub -O "$@" part_gpt ext2 search_label linux boot; }

cp "$root/boot/vmlinuz-$release" vmlinuz
put /etc/machine-id </dev/null
ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"

# install_grub INITRD PARAMETERS makes the disk boot by BIOS and UEFI. The parameters that it adds
# only spare the emulator work.
install_grub() {
	# Debian's kernel packages move these links.
	ln -sf "boot/vmlinuz-$release" "$root/vmlinuz"
	ln -sf "boot/$1" "$root/initrd.img"
	put /tmp/grub.cfg <<END
search.fs_label root root
linux /vmlinuz root=LABEL=root $2 mitigations=off tsc=reliable cryptomgr.notests
initrd /initrd.img
boot
END
	grub i386-pc biosdisk >scratch/core.img
	grub x86_64-efi >scratch/bootx64.efi
	rm "$root/tmp/grub.cfg"
	head -c 440 "$root/usr/lib/grub/i386-pc/boot.img" | write 0
	write 1M <scratch/core.img
	# As grub-install would: the boot sector leads to sector 2048, and that to the rest from 2049.
	printf '\000\010' | write $((0x5c))
	printf '\001\010' | write $((0x100000 + 0x1f4))
	mmd -i $disk@@2M ::EFI ::EFI/BOOT
	mcopy -i $disk@@2M scratch/bootx64.efi ::EFI/BOOT/BOOTX64.EFI
}

# make_disk MIB INITRD PARAMETERS numbers the partitions as Debian's cloud images do, with the root
# last on the disk. An arm64 disk gets no boot loader: the emulator is handed its kernel.
make_disk() {
	truncate -s "$1M" $disk
	sfdisk --quiet $disk <<END
label: gpt
${disk}14: start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
${disk}15: start=2MiB, size=8MiB, type=uefi
${disk}1: start=10MiB, size=$(($1 - 11))MiB, type=linux
END
	mformat -i $disk@@2M -T 16384 -h 1 -s 32 ::
	[ ! -d "$root/usr/lib/grub/i386-pc" ] || install_grub "$2" "$3"
	mke2fs -q -F -t ext4 -b 4096 -L root -d "$root" -E offset=$((10 << 20)),nodiscard $disk "$(($1 - 11))M"
	qemu-img convert -f raw -O qcow2 $disk cloud.qcow2
	umount "$root"
	rm -r scratch
}
