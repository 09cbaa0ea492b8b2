package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// onlyProgram makes a script the one program on the PATH, so that no test can change this kernel.
// It returns a function that gives the arguments of the script's last run.
func onlyProgram(t *testing.T, name, script string) func() string {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\necho \"$@\" >\"$0.args\"\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	return func() string {
		args, _ := os.ReadFile(path + ".args")
		return strings.TrimSpace(string(args))
	}
}

func TestSwapIsTurnedOffOrNamed(t *testing.T) {
	const heading, zram = "Filename Type Size Used Priority\n", "/dev/zram0 partition 1024 0 100\n"
	for name, row := range map[string]struct{ swaps, script, args, says string }{
		"none":        {swaps: heading},
		"some":        {swaps: heading + zram, args: "--all"},
		"it stays on": {swaps: heading + zram, script: "echo Cannot allocate memory >&2; exit 1", args: "--all", says: "Cannot allocate memory"},
	} {
		args, list := onlyProgram(t, "swapoff", row.script), filepath.Join(t.TempDir(), "swaps")
		if err := os.WriteFile(list, []byte(row.swaps), 0o600); err != nil {
			t.Fatal(err)
		}
		err := swapOff(t.Context(), list)
		if args() != row.args || (err != nil) != (row.says != "") || (err != nil && !strings.Contains(err.Error(), row.says)) {
			t.Errorf("%s: swapoff got %q, and the result is %v", name, args(), err)
		}
	}
}

func TestAMissingModuleIsLoadedOrNamed(t *testing.T) {
	args := onlyProgram(t, "modprobe", `[ "$2" = loadable ] || { echo not found >&2; exit 1; }`)
	if err := LoadModule(t.Context(), "loadable"); err != nil || args() != "-- loadable" {
		t.Errorf("modprobe got %q, and the result is %v", args(), err)
	}
	if err := LoadModule(t.Context(), "unheard_of"); err == nil || !strings.Contains(err.Error(), "not found") {
		t.Errorf("for a module that the kernel lacks, the result is %v", err)
	}
}

func TestUfwCountsOnlyWhenEnabled(t *testing.T) {
	if !ufwEnabled("# on boot\nENABLED=yes\n") || ufwEnabled("# ENABLED=yes\nENABLED=no\n") {
		t.Error("ufw's setting is misread")
	}
}
