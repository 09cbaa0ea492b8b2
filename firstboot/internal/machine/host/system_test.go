package host

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
)

func TestARebootIsDueForWhatCameAfterTheBoot(t *testing.T) {
	for path, want := range map[string]string{
		"/boot/vmlinuz-6.12": "vmlinuz-6.12 is newer than this boot", "/lib/x86_64-linux-gnu/libc.so.6": "libc.so.6 is newer than this boot", "/usr/bin/vi": "",
	} {
		root := t.TempDir()
		// A package's files are older than their install.
		if err := errors.Join(durable.Write(root+path, 0o644, nil), os.Chtimes(root+path, time.Time{}, time.Unix(1, 0))); err != nil {
			t.Fatal(err)
		}
		if before, after := rebootDue(root, time.Now().Add(-time.Minute)), rebootDue(root, time.Now().Add(time.Minute)); before != want || after != "" {
			t.Errorf("%s gives %q, and after a reboot %q", path, before, after)
		}
	}
}
