package host

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// LinkOf returns the link that has a declared address, or says which addresses there are instead.
func LinkOf(declared netip.Addr) (netlink.Link, error) {
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("listing the machine's addresses: %w", err)
	}
	var actual []string
	for _, addr := range addrs {
		ip, _ := netip.AddrFromSlice(addr.IP)
		switch ip = ip.Unmap(); {
		case ip == declared && addr.Flags&unix.IFA_F_DADFAILED != 0:
			return nil, steps.Wait("the declared address "+declared.String(), fmt.Errorf("another machine has %s", declared), "give each its own")
		case addr.Flags&unix.IFA_F_TENTATIVE != 0:
		case ip == declared:
			return netlink.LinkByIndex(addr.LinkIndex)
		case ip.IsGlobalUnicast():
			actual = append(actual, ip.String())
		}
	}
	have := "no address"
	if actual != nil {
		have = strings.Join(actual, ", ")
	}
	return nil, steps.Wait("the declared address "+declared.String(), fmt.Errorf("the machine has %s", have),
		"check the node's address, mac and interface in the cluster file, or its DHCP reservation; "+
			"if the machine has moved, declare its new address and run `rekindle renumber`")
}

// WriteResolvConf gives pods the host's real resolvers. A loopback one would be the pod's own.
func WriteResolvConf(self netip.Addr) error {
	var files []string
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"} {
		if content, err := os.ReadFile(path); err == nil {
			files = append(files, string(content))
		}
	}
	return durable.Write(plan.ResolvConfPath, 0o644, []byte(podResolvConf(files, self)))
}

// podResolvConf takes the first file that has a usable resolver. CoreDNS does not start without
// one, so a host that has none names itself: outside names then fail, and cluster names work.
func podResolvConf(files []string, self netip.Addr) string {
	for _, file := range files {
		var kept strings.Builder
		usable := false
		for line := range strings.Lines(file) {
			fields := strings.Fields(line)
			if len(fields) < 2 || !slices.Contains([]string{"nameserver", "search", "options"}, fields[0]) {
				continue
			}
			if fields[0] == "nameserver" {
				server, err := netip.ParseAddr(fields[1])
				if err != nil || server.IsLoopback() || server.IsUnspecified() || server.Zone() != "" {
					continue
				}
				usable = true
			}
			kept.WriteString(strings.Join(fields, " ") + "\n")
		}
		if usable {
			return kept.String()
		}
	}
	return "nameserver " + self.String() + "\n"
}
