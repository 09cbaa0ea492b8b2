package units

import (
	"context"
	"fmt"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
)

// Mounted waits while a folder has a mount, in fstab or a unit, that is not in place. The boot does
// not wait for one that is marked nofail, as cloud-init's are, or that needs the network.
func (m *Manager) Mounted(ctx context.Context, dir string) error {
	conn, err := m.connection(ctx)
	if err != nil {
		return err
	}
	name := unit.UnitNamePathEscape(dir) + ".mount"
	mounts, err := conn.ListUnitsByPatternsContext(ctx, []string{}, []string{name})
	if err != nil {
		return fmt.Errorf("asking systemd about %s: %w", name, err)
	}
	for _, mount := range mounts {
		if mount.LoadState == "loaded" && mount.ActiveState != "active" {
			return steps.Wait("the disk at "+dir+" to be mounted", fmt.Errorf("%s is %s", name, mount.ActiveState),
				fmt.Sprintf("if this lasts, check the disk and run `systemctl start %s` on %s", name, m.node))
		}
	}
	return nil
}
