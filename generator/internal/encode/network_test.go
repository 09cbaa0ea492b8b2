package encode_test

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
	"github.com/rekindle-k8s/rekindle/generator/internal/load"
)

const (
	static = `address: [192.0.2.11/24, "2001:db8::11/64"], gateway: [192.0.2.1, "2001:db8::1"], dns: [192.0.2.53], mtu: 9000, `
	ports  = `macs: ["52:54:00:00:00:11", "52:54:00:00:01:11"]`
)

// links holds a node's keys, and lines that networkd and NetworkManager must end up with, each with
// the number of links that have it.
var links = map[string]struct {
	keys              string
	networkd, keyfile map[string]int
}{
	"bond and VLAN": {
		static + "vlan: 40, bond: {mode: 802.3ad, " + ports + "}",
		map[string]int{
			"Bond=bond0": 2, "PermanentMACAddress=52:54:00:00:01:11": 1, "MACAddress=52:54:00:00:00:11": 1, "Mode=802.3ad": 1, "TransmitHashPolicy=layer3+4": 1,
			"VLAN=vlan40": 1, "Id=40": 1, "Address=192.0.2.11/24": 1, "Address=2001:db8::11/64": 1, "Gateway=2001:db8::1": 1, "DNS=192.0.2.53": 1, "MTUBytes=9000": 4,
			"RequiredForOnline=no": 3,
		},
		map[string]int{
			"master=bond0": 2, "mac-address=52:54:00:00:01:11": 1, "cloned-mac-address=52:54:00:00:00:11": 1, "mode=802.3ad": 1, "miimon=100": 1, "xmit_hash_policy=layer3+4": 1,
			"id=40": 1, "address1=192.0.2.11/24,192.0.2.1": 1, "address1=2001:db8::11/64,2001:db8::1": 1, "dns=192.0.2.53;": 1, "mtu=9000": 4,
		},
	},
	"bond with DHCP": {
		"address: 192.0.2.11, bond: {" + ports + "}",
		map[string]int{"Bond=bond0": 2, "Mode=active-backup": 1, "DHCP=ipv4": 1, "ClientIdentifier=mac": 1, "RequiredForOnline=no": 2},
		map[string]int{"master=bond0": 2, "mode=active-backup": 1, "method=auto": 1, "dhcp-client-id=mac": 1},
	},
	"more links": {
		`address: 192.0.2.11, mac: "52:54:00:00:00:11", links: [{vlan: 7, address: 10.7.0.11/24},
			{bond: {macs: ["52:54:00:00:02:11", "52:54:00:00:03:11"]}, vlan: 8, mtu: 9000, address: [10.8.0.11/24, "2001:db8:8::11/64"],
			 routes: [{to: 10.80.0.0/16, via: 10.8.0.1}, {to: "2001:db8:80::/48", via: "2001:db8:8::1"}]},
			{bond: {macs: ["52:54:00:00:03:11", "52:54:00:00:02:11"]}, vlan: 9, mtu: 1500, address: 10.9.0.11/24}]`,
		map[string]int{
			"DHCP=ipv4": 1, "VLAN=vlan7": 1, "VLAN=vlan8": 1, "VLAN=vlan9": 1, "Bond=bond1": 2, "Address=10.7.0.11/24": 1, "Address=10.9.0.11/24": 1, "MTUBytes=9000": 4, "MTUBytes=1500": 1,
			"Destination=10.80.0.0/16": 1, "Gateway=10.8.0.1": 1, "Destination=2001:db8:80::/48": 1, "RequiredForOnline=no": 6,
		},
		map[string]int{
			"method=auto": 1, "id=7": 1, "id=8": 1, "id=9": 1, "master=bond1": 2, "address1=10.7.0.11/24": 1, "address1=10.9.0.11/24": 1, "mtu=9000": 4, "mtu=1500": 1,
			"route1=10.80.0.0/16,10.8.0.1": 1, "route1=2001:db8:80::/48,2001:db8:8::1": 1,
		},
	},
	"VLAN by MAC": {
		static + `vlan: 4094, mac: "52:54:00:00:00:11"`,
		map[string]int{"VLAN=vlan4094": 1, "Id=4094": 1, "Address=192.0.2.11/24": 1, "MTUBytes=9000": 2, "RequiredForOnline=no": 1},
		map[string]int{"id=4094": 1, "mac-address=52:54:00:00:00:11": 1, "address1=192.0.2.11/24,192.0.2.1": 1, "mtu=9000": 2},
	},
	"VLAN by name with DHCP": {
		`address: [192.0.2.11, "2001:db8::11"], vlan: 7, interface: eno1, mtu: 1400`,
		map[string]int{"VLAN=vlan7": 1, "Name=eno1": 1, "DHCP=yes": 1, "UseMTU=false": 1, "MTUBytes=1400": 2},
		map[string]int{"id=7": 1, "interface-name=eno1": 1, "method=auto": 2, "mtu=1400": 2},
	},
}

func linkConfig(t *testing.T, keys string) map[string][]byte {
	t.Helper()
	text := "{apiVersion: rekindle/v1, kind: Cluster, name: links, kubernetes: {version: 1.34.3}, nodes: [{name: n, roles: [control-plane], " + keys + "}]}"
	loaded, found := load.Parse("cluster.yaml", []byte(text))
	if found.HasErrors() {
		t.Fatal(found)
	}
	return config(t, inputs(t, loaded.Cluster)["n"])
}

// networkFiles returns what a config has to say about the node's link.
func networkFiles(t *testing.T, files map[string][]byte) map[string]string {
	found := map[string]string{}
	for name, f := range disk(t, files) {
		switch {
		case strings.Contains(name, "foreign"):
		case path.Ext(name) == ".nmconnection" && f.mode != 0o600:
			t.Errorf("NetworkManager ignores %s with mode %o", name, f.mode)
		case slices.Contains([]string{".network", ".netdev", ".nmconnection"}, path.Ext(name)):
			found[name] = f.content
		}
	}
	if text, ok := files[encode.NetworkConfigFile]; ok {
		found[encode.NetworkConfigFile] = string(text)
	}
	return found
}

// wantLines counts links: a networkd file with two MAC addresses stands for two.
func wantLines(t *testing.T, files []string, want map[string]int) {
	t.Helper()
	got := map[string]int{}
	for _, text := range files {
		for _, line := range slices.Compact(strings.Split(text, "\n")) {
			if got[line]++; !strings.HasPrefix(line, "PermanentMACAddress=") && strings.Count(text, "PermanentMACAddress=") == 2 {
				got[line]++
			}
		}
	}
	for line, count := range want {
		if got[line] != count {
			t.Errorf("%d links have %s, want %d, in\n%s", got[line], line, count, strings.Join(files, "\n"))
		}
	}
}

func TestGoldenLinks(t *testing.T) {
	var archive txtar.Archive
	for _, name := range slices.Sorted(maps.Keys(links)) {
		for _, os := range []string{"flatcar", "fedora-coreos", "debian"} {
			files := networkFiles(t, linkConfig(t, links[name].keys+", os: "+os))
			for _, file := range slices.Sorted(maps.Keys(files)) {
				archive.Files = append(archive.Files, txtar.File{Name: fmt.Sprintf("%s, %s: %s", name, os, file), Data: []byte(files[file])})
			}
		}
	}
	golden(t, "testdata/links.txtar", txtar.Format(&archive))
}

func TestNetworkdGetsEachLink(t *testing.T) {
	for name, link := range links {
		// OpenStack writes the network-config itself.
		for _, os := range []string{"flatcar", "debian, platform: openstack"} {
			t.Run(name+" on "+os, func(t *testing.T) {
				files := linkConfig(t, link.keys+", os: "+os)
				if strings.Contains(os, "openstack") {
					files = unpack(t, files)
				}
				wantLines(t, slices.Collect(maps.Values(networkFiles(t, files))), link.networkd)
			})
		}
	}
}

const renderNetplan = `
import sys, yaml
from cloudinit.net import netplan, network_state
renderer = netplan.Renderer({"postcmds": False, "clean_default": False, "features": []})
renderer.render_network_state(network_state.parse_net_config_data(yaml.safe_load(sys.stdin), renderer=renderer), target=sys.argv[1])
`

func TestCloudInitAndNetplanMakeTheSameLinks(t *testing.T) {
	for name, link := range links {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			python(t, linkConfig(t, link.keys+", os: ubuntu")[encode.NetworkConfigFile], renderNetplan, root)
			check(t, os.Chmod(root+"/etc/netplan/50-cloud-init.yaml", 0o600))
			guest(t, nil, "/usr/libexec/netplan/generate", "--root-dir", root)
			paths, _ := filepath.Glob(root + "/run/systemd/network/*.net*")
			var files []string
			for _, path := range paths {
				text, err := os.ReadFile(path)
				check(t, err)
				if strings.HasSuffix(path, ".netdev") {
					// Netplan repeats these in the link's .network file.
					text = []byte(strings.NewReplacer("MTUBytes=", "#", "MACAddress=", "#").Replace(string(text)))
				}
				files = append(files, string(text))
			}
			wantLines(t, files, link.networkd)
		})
	}
}

// nmcli refuses a profile that NetworkManager would, and leaves out what it does not understand.
func TestNetworkManagerReadsEachLink(t *testing.T) {
	for name, link := range links {
		t.Run(name, func(t *testing.T) {
			keyfiles := networkFiles(t, linkConfig(t, link.keys+", os: fedora-coreos"))
			rocky := networkFiles(t, linkConfig(t, link.keys+", os: rocky"))
			if rocky[encode.NetworkConfigFile] != "config: disabled\n" {
				t.Errorf("on Rocky, cloud-init would configure the network too:\n%s", rocky[encode.NetworkConfigFile])
			}
			var understood []string
			for path, text := range keyfiles {
				if rocky[path] != text {
					t.Errorf("Rocky has another %s:\n%s", path, rocky[path])
				}
				// Only NetworkManager itself makes a UUID from the file's name.
				if !strings.Contains(text, "\nuuid=") {
					text = strings.Replace(text, "\nid=", "\nuuid=00000000-0000-4000-8000-000000000000\nid=", 1)
				}
				understood = append(understood, guest(t, []byte(text), "/usr/bin/nmcli", "--offline", "connection", "modify", "connection.autoconnect", "yes"))
			}
			wantLines(t, understood, link.keyfile)
		})
	}
}
