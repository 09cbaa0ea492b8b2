package doctor

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestWrite(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1")
	c.Machine("cp-1").Status.Warnings = []string{"cannot use http://me:hunter2@proxy"}
	c.Machine("w-1").PowerOff()
	evidence := Gather(t.Context(), c.Fleet)
	contents, secrets := Bundle{Version: "1.2.3", Evidence: evidence, Report: Diagnose(evidence)}, must.Get(pki.NewSecrets("test", time.Now()))
	path := filepath.Join(t.TempDir(), "report.tar.gz")
	if err := WriteBundle(t.Context(), path, c.Fleet, secrets, contents); err != nil {
		t.Fatal(err)
	}
	if err := WriteBundle(t.Context(), path, c.Fleet, secrets, Bundle{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over a file: %v", err)
	}

	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	var all strings.Builder
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		all.WriteString(header.Name + ": ")
		if _, err := io.Copy(&all, archive); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{"version.txt: 1.2.3", "w-1: the machine is off", "http://[removed]@proxy", "cp-1/etcd.log: -- the log could not be read"} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("the bundle lacks %q", want)
		}
	}
	if strings.Contains(all.String(), "hunter2") {
		t.Error("the bundle holds the password")
	}
}
