package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachConsoleIsReachedOnce(t *testing.T) {
	for active, want := range map[string]string{
		"tty0 ttyS0":       "/dev/tty0",
		"ttyS0 tty0":       "/dev/ttyS0",
		"tty1 ttyS1 ttyS0": "/dev/tty1 /dev/ttyS1",
		"tty0":             "",
		"ttyAMA0":          "/dev/tty0",
		"":                 "/dev/tty0",
	} {
		if got := strings.Join(otherConsoles(strings.Fields(active)), " "); got != want {
			t.Errorf("beside the last of %q it writes to %q, want %q", active, got, want)
		}
	}
}

func TestAnAbsentConsoleStopsNoOther(t *testing.T) {
	absent, present := filepath.Join(t.TempDir(), "absent"), filepath.Join(t.TempDir(), "present")
	if err := os.WriteFile(present, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	n, err := Consoles{absent, present}.Write([]byte("waiting\n"))
	if got, _ := os.ReadFile(present); n != 8 || err != nil || string(got) != "waiting\r\n" || exists(absent) {
		t.Errorf("it wrote %q, and returned %d and %v", got, n, err)
	}
}
