# Furnishes a small and quick system for the lab's VMs.

# Emulation pays for every byte that is copied or unpacked: it hashes about 10 MB a second.
(
	cd "$root"
	rm -rf usr/share/doc usr/share/man usr/share/info usr/share/locale var/lib/apt/lists/* var/cache/apt/* var/cache/debconf/*-old
	cd "lib/modules/$release/kernel"
	rm -rf sound arch/x86/kvm net/wireless net/mac80211 net/bluetooth
	find fs -mindepth 1 -maxdepth 1 -type d ! -name ext4 ! -name jbd2 ! -name overlayfs ! -name isofs ! -name fat ! -name nls \
		! -name autofs ! -name efivarfs -exec rm -r {} +
	find drivers -name '*.ko' | grep -Ev '/(virtio[^/]*|net_failover|bonding|veth|vxlan|dummy|libata|libahci|ahci|scsi_mod|scsi_common|sr_mod|cdrom|dm-mod|md-mod|raid1)\.ko$' | xargs rm
)
chroot "$root" depmod "$release"
printf 'MODULES=list\nCOMPRESS=gzip\nRESUME=none\nFSTYPE=ext4\n' | put /etc/initramfs-tools/conf.d/lab
printf '%s\n' virtio_pci virtio_blk virtio_net ext4 | put /etc/initramfs-tools/modules
chroot "$root" mkinitramfs -o /boot/initrd "$release"
cp "$root/boot/initrd" initrd
# As Rocky's does, this initrd has udev rules that start RAID sets and volume groups.
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
chroot "$root" dracut --quiet --no-hostonly --no-early-microcode --gzip --nostrip --add 'lvm mdraid' \
	--omit 'network network-manager' --add-drivers 'virtio_pci virtio_blk virtio_net efivarfs' /tmp/dracut "$release"
umount --lazy "$root/proc" "$root/dev"
mv "$root/tmp/dracut" dracut

echo 'LABEL=root / ext4 defaults 0 0' | put /etc/fstab
echo localhost | put /etc/hostname
echo '127.0.0.1 localhost' | put /etc/hosts
put /etc/cloud/cloud.cfg.d/90-lab.cfg <<'END'
# Never look for a metadata service.
datasource_list: [NoCloud, None]
locale: false
ssh_genkeytypes: []
grub_dpkg: {enabled: false}
system_info:
  network:
    renderers: [netplan]
END

# The lab watches through two virtio ports. Its shell takes "ID SCRIPT" and answers
# "ID STATUS OUTPUT", with the script and the output in base64.
put /usr/lib/lab/shell <<'END'
while read -r id script; do
	sh -ec "$(echo "$script" | base64 -d)" </dev/null >/run/lab-shell 2>&1
	echo "$id $? $(base64 -w0 /run/lab-shell)"
done
END
port() {
	put "/etc/systemd/system/lab-$1.service" <<END
[Unit]
DefaultDependencies=no
After=systemd-journald.service

[Service]
ExecStart=sh -c 'exec $2 <>/dev/virtio-ports/$1 >&0'
END
	echo "SUBSYSTEM==\"virtio-ports\", ATTR{name}==\"$1\", TAG+=\"systemd\", ENV{SYSTEMD_WANTS}+=\"lab-$1.service\"" |
		put "/etc/udev/rules.d/90-lab-$1.rules"
}
port shell 'sh /usr/lib/lab/shell'
port journal 'journalctl --boot --follow --lines=all --no-hostname --output=short-monotonic'
printf '[Journal]\nStorage=volatile\nRateLimitBurst=0\n' | put /etc/systemd/journald.conf.d/lab.conf
chroot "$root" systemctl --quiet enable systemd-networkd.service
chroot "$root" systemctl --quiet mask getty@.service serial-getty@.service getty-static.service apt-daily.timer apt-daily-upgrade.timer \
	dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer NetworkManager.service NetworkManager-wait-online.service


(
	cd "$root"
	rm -rf usr/share/perl usr/lib/*/perl usr/lib/*/libperl.* usr/lib/*/gconv usr/share/i18n usr/lib/udev/hwdb.* \
		var/lib/rekindle/images/coredns.tar var/lib/rekindle/images/netpol.tar
)
make_disk 1024 initrd 'rw console=ttyS0,115200 quiet systemd.show_status=1 fsck.mode=skip'
