package settings

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func texts(addresses []netip.Addr, keep func(netip.Addr) bool) (all []string) {
	for _, address := range addresses {
		if keep(address) {
			all = append(all, address.String())
		}
	}
	return all
}

// setDNS changes the servers without taking the link down, and returns once new pods get them.
func (k *Settler) setDNS(ctx context.Context, servers []netip.Addr) error {
	self := k.plan.Node.Addresses[0]
	link, err := host.LinkOf(self)
	if err != nil {
		return err
	}
	set := k.tellNetworkd
	if k.plan.Host.NetworkManager {
		// It takes no server of a family that the link has no address of.
		servers = slices.DeleteFunc(slices.Clone(servers), func(server netip.Addr) bool {
			return !slices.ContainsFunc(k.plan.Node.Addresses, func(own netip.Addr) bool { return own.Is4() == server.Is4() })
		})
		set = k.tellNetworkManager
	}
	if err := set(ctx, link.Attrs().Name, servers); err != nil {
		return err
	}
	forPods := texts(servers, func(server netip.Addr) bool { return !server.IsLoopback() })
	for began := time.Now(); live.Pause(ctx, 200*time.Millisecond, nil); {
		if err := host.WriteResolvConf(self); err != nil || len(forPods) == 0 {
			return err
		}
		text, err := os.ReadFile(plan.ResolvConfPath)
		if err != nil || slices.Contains(strings.Fields(string(text)), forPods[0]) {
			return err
		}
		if time.Since(began) > 10*time.Second {
			return fmt.Errorf("the link has %s, and /etc/resolv.conf does not follow the network daemon", forPods[0])
		}
	}
	return ctx.Err()
}

// tellNetworkd adds to the file that matches the link, which netplan may make anew at each boot. Reloading that would drop the VIP.
func (k *Settler) tellNetworkd(ctx context.Context, link string, servers []netip.Addr) error {
	described, err := k.run(ctx, "networkctl", "--json=short", "status", "--", link)
	if err != nil {
		return err
	}
	var status struct{ NetworkFile string }
	if err := json.Unmarshal(described, &status); err != nil || status.NetworkFile == "" {
		return errors.Join(fmt.Errorf("systemd-networkd does not configure %s", link), err)
	}
	list := strings.Join(texts(servers, netip.Addr.IsValid), " ")
	dropIn := k.root + "/etc/systemd/network/" + filepath.Base(status.NetworkFile) + ".d/rekindle-dns.conf"
	if err := errors.Join(durable.Write(dropIn, 0o644, []byte("[Network]\nDNS=\nDNS="+list+"\n")), host.Relabel(ctx, filepath.Dir(dropIn), dropIn)); err != nil {
		return err
	}
	// One empty argument stands for no server.
	_, err = k.run(ctx, "resolvectl", append([]string{"dns", link}, strings.Split(list, " ")...)...)
	return err
}

func (k *Settler) tellNetworkManager(ctx context.Context, link string, servers []netip.Addr) error {
	active, err := k.run(ctx, "nmcli", "--get-values", "UUID,DEVICE", "connection", "show", "--active")
	if err != nil {
		return err
	}
	profiles := strings.Fields(string(active))
	i := slices.IndexFunc(profiles, func(profile string) bool { return strings.HasSuffix(profile, ":"+link) })
	if i < 0 {
		return fmt.Errorf("NetworkManager does not configure %s", link)
	}
	if _, err := k.run(ctx, "nmcli", "connection", "modify", "uuid", strings.TrimSuffix(profiles[i], ":"+link),
		"ipv4.dns", strings.Join(texts(servers, netip.Addr.Is4), ","), "ipv6.dns", strings.Join(texts(servers, netip.Addr.Is6), ",")); err != nil {
		return err
	}
	_, err = k.run(ctx, "nmcli", "device", "reapply", link)
	return err
}
