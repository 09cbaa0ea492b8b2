package osinstall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// parameters are what iPXE hands on through the kernel's command line.
type parameters struct {
	installation string
	mac          net.HardwareAddr
	address      netip.Prefix
	gateway, dns netip.Addr
}

func parseParameters(line string) (p parameters, err error) {
	values := map[string]string{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		values[name] = value
	}
	bad := func(name, want string) error {
		return fmt.Errorf("the kernel parameter %s is %q, and must be %s; boot the script that rekindle serve gives", name, values[name], want)
	}
	if p.installation = values[plan.InstallationParameter]; !isURL(p.installation) {
		return p, bad(plan.InstallationParameter, "a URL")
	}
	if p.mac, err = net.ParseMAC(values[plan.MACParameter]); err != nil {
		return p, bad(plan.MACParameter, "a MAC address")
	}
	var address, netmask netip.Addr
	for name, to := range map[string]*netip.Addr{
		plan.AddressParameter: &address, plan.NetmaskParameter: &netmask, plan.GatewayParameter: &p.gateway, plan.DNSParameter: &p.dns,
	} {
		if text := values[name]; text != "" && text != "0.0.0.0" {
			if *to, err = netip.ParseAddr(text); err != nil {
				return p, bad(name, "an IP address")
			}
		}
	}
	if !address.Is4() {
		return p, bad(plan.AddressParameter, "an IPv4 address")
	}
	ones, bits := net.IPMask(netmask.AsSlice()).Size()
	if netmask.IsValid() && bits != 32 {
		return p, bad(plan.NetmaskParameter, "a netmask")
	} else if !netmask.IsValid() {
		ones = 32
	}
	p.address = netip.PrefixFrom(address, ones)
	return p, nil
}

// connect gives the link that booted the address that iPXE had, to which the server has bound the
// install. DHCP could give Linux another.
func (in *Installer) connect(ctx context.Context, p parameters) error {
	link, err := in.awaitLink(ctx, p.mac)
	if err != nil {
		return err
	}
	route := netlink.Route{LinkIndex: link.Attrs().Index, Dst: &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, Scope: netlink.SCOPE_LINK}
	if p.gateway.Is4() {
		route.Gw, route.Scope, route.Flags = p.gateway.AsSlice(), netlink.SCOPE_UNIVERSE, int(netlink.FLAG_ONLINK)
	}
	address := netlink.Addr{IPNet: &net.IPNet{IP: p.address.Addr().AsSlice(), Mask: net.CIDRMask(p.address.Bits(), 32)}}
	if err := errors.Join(netlink.LinkSetUp(link), netlink.AddrAdd(link, &address), netlink.RouteAdd(&route)); err != nil {
		return fmt.Errorf("giving %s the address %s: %w", link.Attrs().Name, p.address, err)
	}
	in.say("%s (%s) has the address %s", link.Attrs().Name, p.mac, p.address)
	if !p.dns.IsValid() {
		return nil
	}
	// An initrd's may be a link into a folder that nothing has made.
	const resolvers = "/etc/resolv.conf"
	return errors.Join(os.RemoveAll(resolvers), os.WriteFile(resolvers, []byte("nameserver "+p.dns.String()+"\n"), 0o644))
}

func (in *Installer) awaitLink(ctx context.Context, mac net.HardwareAddr) (netlink.Link, error) {
	for start, told := time.Now(), false; ; told = true {
		links, err := netlink.LinkList()
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return nil, fmt.Errorf("listing the links: %w", err)
		}
		var others []string
		for _, link := range links {
			if bytes.Equal(link.Attrs().HardwareAddr, mac) {
				return link, nil
			}
			others = append(others, strings.TrimSpace(link.Attrs().Name+" "+link.Attrs().HardwareAddr.String()))
		}
		if time.Since(start) > in.pace.network {
			return nil, fmt.Errorf("no link has the address %s, among %s; the installer's initrd lacks that card's driver or firmware", mac, strings.Join(others, ", "))
		}
		if !told {
			in.say("waiting up to %s for the link %s", in.pace.network, mac)
		}
		if err := sleep(ctx, in.pace.retry); err != nil {
			return nil, err
		}
	}
}
