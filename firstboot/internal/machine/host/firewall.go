package host

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
)

// FirewallActive reports whether firewalld or ufw filters traffic.
func FirewallActive(ctx context.Context, systemd *units.Manager, firewall string) bool {
	if !HasProgram(firewall) {
		return false
	}
	if firewall == "ufw" {
		// Ubuntu's unit is always active; the file says whether it has loaded any rules.
		conf, _ := os.ReadFile("/etc/ufw/ufw.conf")
		return ufwEnabled(string(conf))
	}
	state, err := systemd.State(ctx, firewall+".service")
	return err == nil && state.Running
}

func ufwEnabled(conf string) bool {
	return slices.ContainsFunc(strings.Split(conf, "\n"), func(line string) bool { return strings.TrimSpace(line) == "ENABLED=yes" })
}
