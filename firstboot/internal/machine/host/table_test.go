package host

import (
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// ownRuleset moves the test into a network namespace of its own, and returns a way to run nft there.
func ownRuleset(t *testing.T) func(args ...string) string {
	if !HasProgram("nft") {
		t.Skip("nft is not installed; make unit installs it")
	}
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip("making a network namespace needs root:", err)
	}
	return func(args ...string) string {
		out, err := exec.Command("nft", args...).CombinedOutput()
		if err != nil {
			t.Fatalf("nft: %v\n%s", err, out)
		}
		return strings.Join(strings.Fields(string(out)), " ")
	}
}

func load(t *testing.T, table *Table, rules []Rule) {
	t.Helper()
	if err := table.Load(rules); err != nil {
		t.Fatal(err)
	}
}

func TestNftReadsTheRulesAsTheyAreMeant(t *testing.T) {
	nft, prefix := ownRuleset(t), netip.MustParsePrefix
	load(t, &Table{Name: "metadata"}, MetadataRules())
	load(t, &Table{Name: "pods", Action: Masquerade}, []Rule{
		{From: prefix("10.244.3.0/24"), NotTo: []netip.Prefix{prefix("10.240.0.0/12"), prefix("224.0.0.0/4")}},
		{From: prefix("fd00:1:0:3::/64"), NotTo: []netip.Prefix{prefix("fd00:1::/56")}},
	})
	got := nft("list", "ruleset")
	for _, want := range []string{
		"table inet metadata { chain forward { type filter hook forward priority filter - 10; policy accept; " +
			"ip daddr 169.254.169.254 tcp dport 80 drop",
		"ip6 daddr fd00:ec2::254 tcp dport 443 drop",
		"ip daddr 168.63.129.16 tcp dport 32526 drop",
		"table inet pods { chain postrouting { type nat hook postrouting priority srcnat + 10; policy accept; " +
			"ip saddr 10.244.3.0/24 ip daddr != 10.240.0.0/12 ip daddr != 224.0.0.0/4 masquerade " +
			"ip6 saddr fd00:1:0:3::/64 ip6 daddr != fd00:1::/56 masquerade } }",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestATableComesBack(t *testing.T) {
	nft, table := ownRuleset(t), &Table{Name: "metadata"}
	nft("add table inet metadata; add chain inet metadata forward { type filter hook forward priority -10; }; " +
		"add rule inet metadata forward tcp dport { 1, 2 } drop")
	load(t, table, MetadataRules())
	want := nft("list", "ruleset")
	if strings.Contains(want, "{ 1, 2 }") {
		t.Errorf("an earlier rule is left in %s", want)
	}
	for _, harm := range []string{"flush ruleset", "flush table inet metadata"} {
		nft(harm)
		table.seen = table.seen.Add(-trustTableFor)
		load(t, table, MetadataRules())
		if got := nft("list", "ruleset"); got != want {
			t.Errorf("after %q the rules are %s", harm, got)
		}
	}
}
