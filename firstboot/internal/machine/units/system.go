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

// ShutDown starts an orderly reboot, or has the machine power itself off. It does not wait.
func (m *Manager) ShutDown(ctx context.Context, powerOff bool) error {
	verb := "reboot"
	if powerOff {
		verb = "poweroff"
	}
	conn, err := m.connection(ctx)
	if err != nil {
		return err
	}
	if _, err := conn.StartUnitContext(ctx, verb+".target", "replace-irreversibly", nil); err != nil {
		return fmt.Errorf("asking systemd to %s: %w", verb, err)
	}
	return nil
}
