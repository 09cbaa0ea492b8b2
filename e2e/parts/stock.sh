# Sets up what Debian's cloud team does after installing the packages, as far as a node can notice.
cp "$root/boot/initrd.img-$release" initrd
: >"$root/etc/hostname"
echo 'LABEL=root / ext4 rw,errors=remount-ro,x-systemd.growfs 0 1' | put /etc/fstab
echo LANG=C.UTF-8 | put /etc/default/locale
echo 'apt: {generate_mirrorlists: true}' | put /etc/cloud/cloud.cfg.d/01_debian_cloud.cfg
systemctl --quiet --root "$root" enable systemd-networkd.service systemd-resolved.service
# The last two are mmdebstrap's.
rm -f "$root"/etc/ssh/ssh_host_* "$root/var/lib/dbus/machine-id" "$root/etc/apt/sources.list" "$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"

# As there, the serial port is the last console.
make_disk 2048 "initrd.img-$release" 'ro console=tty0 console=ttyS0,115200'
