package host

import (
	"net/netip"
	"testing"
)

func TestPodsNeverGetALoopbackResolver(t *testing.T) {
	const stub = "# managed\nnameserver 127.0.0.53\noptions edns0\n"
	for name, row := range map[string]struct {
		files []string
		want  string
	}{
		"the host's own":     {[]string{"search a.example\nnameserver ::1\nnameserver 192.0.2.1\n", "nameserver 192.0.2.9\n"}, "search a.example\nnameserver 192.0.2.1\n"},
		"behind a stub":      {[]string{stub, "nameserver 2001:db8::1\n"}, "nameserver 2001:db8::1\n"},
		"no resolver at all": {[]string{stub, ""}, "nameserver 192.0.2.21\n"},
	} {
		if got := podResolvConf(row.files, netip.MustParseAddr("192.0.2.21")); got != row.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestSysctlNames(t *testing.T) {
	for name, want := range map[string]string{
		"net.ipv4.ip_forward":              "/proc/sys/net/ipv4/ip_forward",
		"net.ipv4.conf.eth0/40.forwarding": "/proc/sys/net/ipv4/conf/eth0.40/forwarding",
		"net/ipv4/conf/eth0.40/forwarding": "/proc/sys/net/ipv4/conf/eth0.40/forwarding",
		"net/../../../etc/passwd":          "/proc/sys/etc/passwd",
	} {
		if got := sysctlPath(name); got != want {
			t.Errorf("%s is at %s", name, got)
		}
	}
}
