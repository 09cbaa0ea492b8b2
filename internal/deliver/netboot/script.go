package netboot

import (
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// firstScript asks what the machine is to do, by the link that booted. Unless that ends in a
// kernel, whatever the cause, it boots from the disk. Not every BIOS goes on to its next device by
// itself, and UEFI does only after a failure.
func firstScript(base string) string {
	return `#!ipxe
chain --autofree ` + base + `/boot/${netX/mac:hexhyp}?arch=${buildarch}&link=${netX/ifname}&lease=${netX/dhcp-server} ||
imgfree ||
iseq ${platform} pcbios && sanboot --no-describe --drive 0x80 ||
exit 1
`
}

// diskScript returns to firstScript.
const diskScript = "#!ipxe\necho rekindle: booting from disk\n"

// installScript boots a node's installer. Ours is the first initrd, as plan.InstallerPath explains,
// and both are named on the kernel's line, which UEFI needs.
func installScript(n *generator.IndexedNode, r release, at urls, declaredNetwork bool) string {
	ours, theirs := at.secret(initrdName), at.upstream(r.initrd)
	line := []string{"initrd=rekindle.cpio", "initrd=initrd"}
	switch n.OS {
	case flatcar:
		line = append(line, "flatcar.first_boot=1")
	case fedoraCoreOS:
		line = append(line, "ignition.firstboot", "ignition.platform.id=metal", "coreos.live.rootfs_url="+at.upstream(r.payload))
	default:
		line = append(line, "rdinit="+plan.InstallerPath,
			plan.InstallationParameter+"="+at.secret(installationName),
			plan.MACParameter+"=${netX/mac}", plan.AddressParameter+"=${netX/ip}", plan.NetmaskParameter+"=${netX/netmask}",
			plan.GatewayParameter+"=${netX/gateway}", plan.DNSParameter+"=${netX/dns}")
	}
	if declaredNetwork {
		ours += "?network=declared"
	}
	serial := "ttyS0"
	if n.Arch == "arm64" {
		serial = "ttyAMA0"
	}
	line = append(line, "console=tty0", "console="+serial+",115200", "panic=60")
	return fmt.Sprintf(`#!ipxe
echo rekindle: installing %s
imgfree
kernel --name kernel %s %s || goto failed
initrd --name rekindle.cpio %s || goto failed
initrd --name initrd %s || goto failed
boot ||
:failed
imgfetch %s?errno=${errno} ||
exit 1
`, n.Name, at.upstream(r.kernel), strings.Join(line, " "), ours, theirs, at.secret(abandonName))
}

// The names under a node's secret URL.
const (
	initrdName       = "rekindle.cpio"
	installationName = "installation.json"
	seedName         = "seed.iso"
	reportName       = "report"
	abandonName      = "abandon"
)

// urls are this server's, as one machine reaches it.
type urls struct{ base, node, token string }

func (u urls) artifact(name string) string { return u.base + artifactsPath + name }
func (u urls) upstream(f File) string      { return u.artifact(f.name()) }
func (u urls) secret(name string) string {
	return u.base + installPath + u.node + "/" + u.token + "/" + name
}
