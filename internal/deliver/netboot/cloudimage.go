package netboot

import (
	"fmt"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// resolveCloudImage returns the files of an OS that uses cloud-init. The payload is a disk in qcow2
// format. The kernel and the initrd run the installer, and need not be the image's own.
func resolveCloudImage(os string, version profiles.OSVersion, arch string) (release, error) {
	machine, ok := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	if !ok {
		return release{}, fmt.Errorf("there is no cloud image for %s", arch)
	}
	name, number := version.Name, version.Number
	switch os {
	case "debian":
		// Debian's netboot initrd has no disk drivers, and its cloud images come without a kernel
		// beside them. The "genericcloud" image lacks the drivers of real hardware.
		r := rockyRelease("9", machine)
		r.payload = listedFile("https://cloud.debian.org/images/cloud/"+name+"/latest/", "debian-"+number+"-generic-"+arch+".qcow2", "SHA512SUMS")
		return r, nil
	case "ubuntu":
		dir, prefix := "https://cloud-images.ubuntu.com/releases/"+name+"/release/", "ubuntu-"+number+"-server-cloudimg-"+arch
		return release{
			kernel:  listedFile(dir+"unpacked/", prefix+"-vmlinuz-generic", "SHA256SUMS"),
			initrd:  listedFile(dir+"unpacked/", prefix+"-initrd-generic", "SHA256SUMS"),
			payload: listedFile(dir, prefix+".img", "SHA256SUMS"),
		}, nil
	case "rocky":
		return rockyRelease(number, machine), nil
	}
	return release{}, fmt.Errorf("%s is not installed from a cloud image", os)
}

func rockyRelease(number, machine string) release {
	dir := "https://dl.rockylinux.org/pub/rocky/" + number
	tree, image := dir+"/BaseOS/"+machine+"/os/", "Rocky-"+number+"-GenericCloud-Base.latest."+machine+".qcow2"
	return release{
		kernel:  listedFile(tree, "images/pxeboot/vmlinuz", ".treeinfo"),
		initrd:  listedFile(tree, "images/pxeboot/initrd.img", ".treeinfo"),
		payload: listedFile(dir+"/images/"+machine+"/", image, image+".CHECKSUM"),
	}
}

// listedFile is a file that a distribution replaces at the same URL from time to time.
func listedFile(dir, entry, list string) File {
	return File{URL: dir + entry, ChecksumURL: dir + list, Entry: entry}
}
