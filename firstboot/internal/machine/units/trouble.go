package units

import "context"

// Trouble returns the program's own error if a unit has failed or keeps crashing. It starts nothing.
func (m *Manager) Trouble(ctx context.Context, unit string) (string, bool) {
	state, err := m.State(ctx, unit)
	// One crash that the program came back from is not a loop.
	looping := state.Crashed && (!state.Running || state.Restarts > 1 && state.Up < settleTime)
	if err != nil || !state.Failed && !looping {
		return "", false
	}
	return m.Failure(ctx, unit).String(), true
}
