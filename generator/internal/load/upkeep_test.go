package load

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

func TestMistakesInVersionsAndWindows(t *testing.T) {
	window := func(text string) change { return top(`maintenance: {window: "` + text + `"}`) }
	checkFaults(t, []fault{
		{"a minor release alone", top("versions: {runc: 1.4}"), "10: error", says("all three numbers")},
		{"text for a URL", top("versions: {runc: 1.4.4/../x}"), "10: error", says("not a release of runc")},
		{"an etcd that cannot repair", top("versions: {etcd: 3.6.4}"), "10: error", says("3.6.11 or later")},
		{"an etcd with unknown flags", top("versions: {etcd: 3.9.0}"), "10: error", says("newer rekindle")},
		{"containerd 1", top("versions: {containerd: 1.7.20}"), "10: error", says("older than Rekindle supports")},
		{"a pin that has been overtaken", top("versions: {runc: v1.3.0}"), "10: warning", says("holds runc back at 1.3.0")},
		{"cron", window("0 2 * * 6"), "10: error", says("not a window")},
		{"a day in another language", window("Samstag 02:00-05:00"), "10: error", says("not days of the week")},
		{"no length", window("02:00-02:00"), "10: error", says("two different times")},
		{"a 25th hour", window("02:00-25:00"), "10: error", says("24:00")},
		{"the operator's own zone", window("02:00-05:00 Local"), "10: error", says("not a time zone")},
		{"an unknown zone", window("02:00-05:00 Mars/Olympus"), "10: error", says("not a time zone")},
	})
}

func TestWindowsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"Sat 02:00-05:00": "{[Saturday] 2h0m0s 5h0m0s UTC}",
		"saturday, SUN 2:30 – 5:00 Europe/Berlin": "{[Sunday Saturday] 2h30m0s 5h0m0s Europe/Berlin}",
		"Fri-Mon,Sat 22:00-04:00":                 "{[Sunday Monday Friday Saturday] 22h0m0s 28h0m0s UTC}",
		"00:00-24:00":                             "{[Sunday Monday Tuesday Wednesday Thursday Friday Saturday] 0s 24h0m0s UTC}",
	} {
		equal(t, text, *cluster(t, top(`maintenance: {window: "`+text+`"}`)).Window, want)
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("Fri-Mon,Sat 22:00-04:00 Europe/Berlin")
	f.Fuzz(func(t *testing.T, text string) {
		var l loader
		w := l.window(&spec.Value{Kind: spec.String, Text: text}, false)
		if (w == nil) != l.HasErrors() || w != nil && (len(w.Days) == 0 || w.Closes <= w.Opens || w.Closes > w.Opens+day) {
			t.Errorf("%q gives %v and %v", text, w, l.Findings)
		}
	})
}

func TestMistakesInLinks(t *testing.T) {
	links := func(entries string) change { return worker("links: [" + entries + "]") }
	const storage = "{interface: eth1, address: 10.10.0.21/24"
	checkFaults(t, []fault{
		{"no prefix length", links("{interface: eth1, address: 10.10.0.21}"), "9: error", says("needs its prefix length")},
		{"the node's own link is not named", all(swap(`, mac: "52:54:00:00:00:21"`, ""), links(storage+"}")), "9: error", says("does not say which one")},
		{"untagged beside the node's address", links("{address: 10.10.0.21/24}"), "9: error", says("untagged on the same link")},
		{"the node's link in a bond", links(`{bond: {macs: ["52:54:00:00:00:21", "52:54:00:00:01:21"]}, address: 10.10.0.21/24}`), "9: error", says("one of the same links")},
		{"one VLAN twice", links("{vlan: 5, address: 10.10.0.21/24}, {interface: eth1, vlan: 5, address: 10.11.0.21/24}"), "9: error", says("same VLAN")},
		{"a VLAN larger than its link", links("{vlan: 5, mtu: 9000, address: 10.10.0.21/24}"), "9: error", says("cannot exceed")},
		{"another node's MAC", links(`{mac: "52:54:00:00:00:11", address: 10.10.0.21/24}`), "9: error", says("already used on line 8")},
		{"one address for all nodes", defaults("links: [" + storage + "}]"), "6: error", says("several nodes")},
		{"a default route", links(storage + ", routes: [{to: 0.0.0.0/0, via: 10.10.0.1}]}"), "9: error", says("default route")},
		{"a router elsewhere", links(storage + ", routes: [{to: 10.20.0.0/16, via: 10.11.0.1}]}"), "9: error", says("router on this link")},
		{"a route to another node", links(storage + ", routes: [{to: 192.0.2.8/29, via: 10.10.0.1}]}"), "9: error", says("lead to the node cp-1")},
		{"a route to the pods", links(storage + ", routes: [{to: 10.244.0.0/15, via: 10.10.0.1}]}"), "9: error", says("network.pods")},
		{"too many", links(strings.Repeat(storage+"}, ", maxLinks+1)), "9: error", says("limit of 16")},
	})
	// The node's own network is narrower, and wins.
	cluster(t, links(storage+", routes: [{to: 192.0.0.0/16, via: 10.10.0.1}]}"))
}

func TestMistakesInBMCs(t *testing.T) {
	bmc := func(keys string) change {
		return all(defaults(`bmc: {user: admin, password: "env:BMC"}`), worker("bmc: {"+keys+"}"))
	}
	checkFaults(t, []fault{
		{"plain HTTP", bmc(`address: "http://192.0.2.121"`), "9: error", says("https://host")},
		{"no address", bmc("user: root"), "9: error", says("has no address")},
		{"a password in the address", bmc(`address: "https://a:hunter2@192.0.2.121"`), "9: error", says("holds a user name")},
		{"a password in the file", bmc(`address: "ipmi://192.0.2.121", password: hunter2`), "9: error", says("env:VARIABLE")},
		{"no login", worker(`bmc: {address: "ipmi://192.0.2.121"}`), "9: error", says("lacks a user or a password")},
		{"a page of its web site", bmc(`address: "https://192.0.2.121/login.html"`), "9: error", says("Redfish system")},
		{"a SHA-1 fingerprint", bmc(`address: "https://192.0.2.121", fingerprint: "` + strings.Repeat("AB:", 19) + `AB"`), "9: error", says("SHA-256")},
		{"one for all nodes", defaults(`bmc: {address: "ipmi://192.0.2.121", user: admin, password: "env:BMC"}`), "6: error", says("several nodes")},
	})
	c := cluster(t, bmc(`address: "https://BMC.example.com:8443/redfish/v1/", fingerprint: "`+strings.Repeat("AB:", 31)+`AB"`))
	if b := c.Nodes[1].BMC; c.Nodes[0].BMC != nil || b.Address.String() != "https://bmc.example.com:8443" || b.User != "admin" || len(b.Fingerprint) != 32 {
		t.Errorf("the BMCs are %v and %v", c.Nodes[0].BMC, b)
	}
}

func TestUnitsGoByRole(t *testing.T) {
	c := cluster(t, defaults("units: [{name: a.service, roles: [etcd]}, {name: a.service, roles: [worker], enabled: false}, {name: b.timer, roles: worker}]"))
	equal(t, "cp-1", c.Nodes[0].Units, "[{a.service  true}]")
	equal(t, "w-1", c.Nodes[1].Units, "[{a.service  false} {b.timer  true}]")
}
