package podnet

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestStrays(t *testing.T) {
	leases := t.TempDir()
	for name, content := range map[string]string{
		"10.244.3.2": "fine\r\neth0", "fd00:1:0:3::2": "fine\r\neth0",
		"10.244.4.2": "stray\r\neth0", "fd00:1:0:4::2": "stray\r\neth0",
		"10.244.4.3": "", "last_reserved_ip.0": "10.244.4.3", "lock": "",
	} {
		if err := os.WriteFile(filepath.Join(leases, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	ranges := []netip.Prefix{netip.MustParsePrefix("10.244.3.0/24"), netip.MustParsePrefix("fd00:1:0:3::/64")}
	if got := strays(leases, ranges); !slices.Equal(got, []string{"stray"}) {
		t.Errorf("got %q", got)
	}
}
