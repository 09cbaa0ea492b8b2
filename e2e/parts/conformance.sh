# Makes the layers of the conformance suite's images in the working directory, from the Debian packages that are
# unpacked in shell/ and tools/, the programs in $1, etcd in $2, and the suite's own data files in $3.
bin=$1 etcd=$2 data=$3

for root in shell tools; do
	(
		cd $root
		rm -rf usr/share/doc usr/share/man usr/share/locale usr/lib/*/gconv var/cache var/lib/apt dev/* etc/hostname etc/resolv.conf
		mkdir -p bin usr/local/bin root uploads
		install -d -m 1777 tmp
		# Debian's other shells drop variables that have a dash or a dot in their names.
		ln -sf bash bin/sh
		[ ! -e bin/nc.openbsd ] || ln -s nc.openbsd bin/nc
		for applet in $(chroot . /bin/busybox --list); do
			[ -e bin/"$applet" ] || [ -L bin/"$applet" ] || [ -e usr/bin/"$applet" ] || [ -e sbin/"$applet" ] || ln -s busybox bin/"$applet"
		done
		printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >etc/passwd
		printf '%s\n' root:x:0: nogroup:x:65534: >etc/group
		echo 'hosts: files dns' >etc/nsswitch.conf
	)
done

# In the image of busybox, one spec expects its own shell's words from /bin/sh. Those with such variables look for sh on the PATH.
ln -sf busybox shell/bin/sh
ln -s /bin/bash shell/usr/local/bin/sh

mkdir -p agnhost/etc kitten nautilus nnp/usr/local/bin apiserver etcd/usr/local/bin nginx/etc nginx/www nginx/var/lib/nginx
cp "$bin/agnhost" "$data"/agnhost/porter/localhost.* agnhost/
ln -s agnhost agnhost/agnhost-2
cp tools/etc/passwd tools/etc/group agnhost/etc/
echo user-defined-in-image:x:1000:1000::/:/bin/sh >>agnhost/etc/passwd
printf '%s\n' user-defined-in-image:x:1000: group-defined-in-image:x:50000:user-defined-in-image >>agnhost/etc/group
cp "$data"/kitten/html/* kitten/
# A spec that mounts this image knows it by the name of its base.
mkdir kitten/etc
echo 'NAME="Debian, standing in for Alpine Linux"' >kitten/etc/os-release
cp "$data"/nautilus/html/* nautilus/
install -m 6755 "$bin/nonewprivs" nnp/usr/local/bin/nnp
cp "$bin/sample-apiserver" apiserver/
cp "$etcd/etcd" etcd/usr/local/bin/
echo 'daemon off; pid /tmp/pid; events {} http { access_log off; server { listen 80; root /www; } }' >nginx/etc/nginx.conf
echo 'Welcome to nginx!' >nginx/www/index.html

for layer in *; do
	chmod -R a+rX "$layer"
	tar --numeric-owner -C "$layer" -cf "$layer.tar" .
	rm -r "$layer"
done
