package units

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestAUnitsLastWordsHoldNoPassword(t *testing.T) {
	dir := t.TempDir()
	must.Do(os.WriteFile(filepath.Join(dir, "journalctl"), []byte("#!/bin/sh\necho 'login with hunter2 failed'\n"), 0o755))
	t.Setenv("PATH", dir)
	if got := must.Get(New(&plan.Plan{Passwords: []string{"hunter2"}}).readJournal(t.Context(), plan.ContainerdUnit, 1)); got != "login with [removed] failed\n" {
		t.Errorf("got %q", got)
	}
}
