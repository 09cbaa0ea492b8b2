package units

import (
	"context"
	"fmt"
	"time"
)

// Started returns when a unit's process began, or the zero time if it does not run.
func (m *Manager) Started(ctx context.Context, unit string) (time.Time, error) {
	if state, err := m.State(ctx, unit); err != nil || !state.Running {
		return time.Time{}, err
	}
	conn, err := m.connection(ctx)
	if err != nil {
		return time.Time{}, err
	}
	started, err := conn.GetServicePropertyContext(ctx, unit, "ExecMainStartTimestamp")
	if err != nil {
		return time.Time{}, fmt.Errorf("asking systemd about %s: %w", unit, err)
	}
	if micros, _ := started.Value.Value().(uint64); micros > 0 {
		return time.UnixMicro(int64(micros)), nil
	}
	return time.Time{}, nil
}
