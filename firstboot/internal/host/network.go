package host

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/durable"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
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
		"check the node's address, mac and interface in the cluster file, or its DHCP reservation")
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

// MetadataRules keep pods from the platform's metadata service, which hands out the node's config.
// Only forwarded traffic is stopped, and only HTTP, since some platforms serve DNS at that address.
// GCE also serves it on the two other ports, and Azure's WireServer hands out secrets of its own.
const MetadataRules = `chain forward {
	type filter hook forward priority filter - 10;
	ip daddr 169.254.169.254 tcp dport { 80, 443, 8080 } drop
	ip6 daddr { fd00:ec2::254, fd20:ce::254, fe80::a9fe:a9fe } tcp dport { 80, 443, 8080 } drop
	ip daddr 168.63.129.16 tcp dport { 80, 32526 } drop
}
`

// Table is a table of nftables rules that is kept in place, since a firewall's reload flushes all.
type Table struct {
	Name   string
	loaded string
	seen   time.Time
}

// trustTableFor keeps a burst of passes, as when many Nodes change, from each running nft.
const trustTableFor = 3 * time.Second

// Load replaces the table with the rules, unless it has them already.
func (t *Table) Load(ctx context.Context, rules string) error {
	if rules == t.loaded {
		if time.Since(t.seen) < trustTableFor {
			return nil
		}
		if _, err := Run(ctx, "nft", "list", "table", "inet", t.Name); err == nil {
			t.seen = time.Now()
			return nil
		}
	}
	path := filepath.Join(plan.RunDir, t.Name+".nft")
	script := fmt.Sprintf("add table inet %[1]s\ndelete table inet %[1]s\ntable inet %[1]s {\n%s}\n", t.Name, rules)
	if err := durable.Write(path, 0o644, []byte(script)); err != nil {
		return err
	}
	if _, err := Run(ctx, "nft", "--file", path); err != nil {
		return err
	}
	t.loaded, t.seen = rules, time.Now()
	return nil
}
