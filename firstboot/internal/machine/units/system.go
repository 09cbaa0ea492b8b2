package units

import (
	"context"
	"fmt"
)

// ShuttingDown reports whether the machine is known to be on its way down.
func (m *Manager) ShuttingDown(ctx context.Context) bool {
	conn, err := m.connection(ctx)
	if err != nil {
		return false
	}
	state, err := conn.SystemStateContext(ctx)
	return err == nil && state.Value.Value() == "stopping"
}

// Reboot starts an orderly reboot. It does not wait.
func (m *Manager) Reboot(ctx context.Context) error {
	conn, err := m.connection(ctx)
	if err != nil {
		return err
	}
	if _, err := conn.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil); err != nil {
		return fmt.Errorf("asking systemd to reboot: %w", err)
	}
	return nil
}
