package lab

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// reserve has the switch's DHCP server give an IPv4 address to a MAC, or stop
// doing so if addr is the zero value. Nobody else gets an answer.
func (l *Lab) reserve(mac string, addr netip.Addr) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.leases[mac]
	if addr.IsValid() {
		// dnsmasq refuses to start with one address for two MACs.
		maps.DeleteFunc(l.leases, func(_, arg string) bool { return strings.HasSuffix(arg, ","+addr.String()) })
		l.leases[mac] = "--dhcp-host=" + mac + "," + addr.String()
	} else {
		delete(l.leases, mac)
	}
	if l.leases[mac] == before {
		return nil
	}

	// Starting afresh also forgets the leases that a changed reservation ends.
	l.killDHCP()
	args := []string{
		"--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping", "--leasefile-ro",
		"--dhcp-authoritative", "--dhcp-ignore=tag:!known", "--dhcp-ignore-names",
		"--bind-interfaces", // which lets a proxy DHCP server share the port
	}
	for _, s := range subnets {
		args = append(args, "--dhcp-range="+strings.Join([]string{s.ipv4.Masked().Addr().String(), "static", "24h"}, ","))
	}
	log, err := os.OpenFile(filepath.Join(l.dir, "dhcp.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := l.Command(context.Background(), "dnsmasq", slices.AppendSeq(args, maps.Values(l.leases))...)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	l.dhcp = cmd
	return nil
}

func (l *Lab) stopDHCP() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.killDHCP()
}

func (l *Lab) killDHCP() {
	if l.dhcp != nil {
		_ = l.dhcp.Process.Kill() // fails only if it has ended already
		_ = l.dhcp.Wait()
		l.dhcp = nil
	}
}
