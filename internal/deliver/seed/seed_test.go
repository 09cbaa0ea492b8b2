package seed_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rekindle-k8s/rekindle/internal/deliver/seed"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

var cloudConfig = map[string][]byte{
	"user-data": []byte("#cloud-config\n" + strings.Repeat("# long\n", 1000)), "meta-data": []byte("instance-id: a\n"),
	"network-config": []byte("version: 2\n"), "user-data.gz": []byte("for a platform"),
}

// artifacts makes files of these sizes, and returns their folder, digests and places on a seed.
func artifacts(t *testing.T, sizes ...int) (dir string, digests []string, files map[string]string) {
	dir, files = t.TempDir(), map[string]string{}
	must.Do(os.Mkdir(filepath.Join(dir, "sha256"), 0o700))
	for i, size := range sizes {
		content := bytes.Repeat([]byte{byte('a' + i)}, size)
		digest := fmt.Sprintf("%x", sha256.Sum256(content))
		must.Do(os.WriteFile(filepath.Join(dir, "sha256", digest), content, 0o600))
		digests, files["artifacts/sha256/"+digest] = append(digests, digest), string(content)
	}
	return dir, digests, files
}

func write(t *testing.T, config map[string][]byte, dir string, digests ...string) (*seed.Image, string) {
	t.Helper()
	image, err := seed.New(config, dir, digests...)
	must.Do(err)
	file, err := os.Create(filepath.Join(t.TempDir(), "seed.iso"))
	must.Do(err)
	defer file.Close()
	if n, err := image.WriteTo(file); err != nil || n != image.Size() {
		t.Fatalf("wrote %d of %d bytes: %v", n, image.Size(), err)
	}
	return image, file.Name()
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not installed")
	}
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", program, err, out)
	}
	return string(out)
}

func extract(t *testing.T, iso string) map[string]string {
	dir, files := t.TempDir(), map[string]string{}
	run(t, "bsdtar", "-xpf", iso, "-C", dir)
	must.Do(fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		if info, err := e.Info(); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is not root's alone: %v, %v", name, info, err)
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

func TestRealReadersFindEveryFile(t *testing.T) {
	// There are enough for their folder to take several sectors.
	sizes := []int{0, 1, 2047, 2048, 4096, 4097, 1 << 20}
	for size := range 30 {
		sizes = append(sizes, 100+size)
	}
	dir, digests, want := artifacts(t, sizes...)
	for _, name := range []string{"user-data", "meta-data", "network-config"} {
		want[name] = string(cloudConfig[name])
	}
	_, iso := write(t, cloudConfig, dir, digests...)
	t.Run("bsdtar", func(t *testing.T) {
		if diff := cmp.Diff(want, extract(t, iso)); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("isoinfo", func(t *testing.T) {
		for name, content := range want {
			if got := run(t, "isoinfo", "-R", "-i", iso, "-x", "/"+name); got != content {
				t.Errorf("%s holds %.40q", name, got)
			}
		}
	})
	t.Run("blkid", func(t *testing.T) {
		if said := run(t, "blkid", "--probe", iso); !strings.Contains(said, `LABEL="cidata"`) || !strings.Contains(said, `TYPE="iso9660"`) {
			t.Error(said)
		}
	})
}

func TestAnIgnitionConfigIsTheUserData(t *testing.T) {
	dir, digests, _ := artifacts(t, 10)
	_, iso := write(t, map[string][]byte{"config.ign": []byte(`{"ignition":{}}`), "config.bu": []byte("source")}, dir, digests...)
	files := extract(t, iso)
	if files["user-data"] != `{"ignition":{}}` || !strings.HasPrefix(files["meta-data"], "instance-id: ") || len(files) != 5 {
		t.Errorf("it holds %q", files)
	}
}

func TestTheSameInputGivesTheSameBytes(t *testing.T) {
	dir, digests, _ := artifacts(t, 10, 5000)
	image, first := write(t, cloudConfig, dir, digests...)
	elsewhere, _, _ := artifacts(t, 10, 5000)
	_, second := write(t, cloudConfig, elsewhere, digests[1], digests[0], digests[1])
	a, _ := os.ReadFile(first)
	b, _ := os.ReadFile(second)
	if !bytes.Equal(a, b) || !image.WrittenTo(second) {
		t.Error("the two differ")
	}
	_, other := write(t, map[string][]byte{"user-data": []byte("other"), "meta-data": []byte("x")}, dir, digests...)
	must.Do(os.Truncate(second, image.Size()-1))
	if image.WrittenTo(other) || image.WrittenTo(second) {
		t.Error("another image, or a cut one, is taken for it")
	}
}

func TestAnArtifactOver4GiBIsStreamedInExtents(t *testing.T) {
	const size = 5<<30 + 3
	dir, digests, _ := artifacts(t, 1)
	must.Do(os.Truncate(filepath.Join(dir, "sha256", digests[0]), size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	image, err := seed.New(cloudConfig, dir, digests...)
	must.Do(err)
	start := &firstBytes{left: 64 << 20}
	start.file, err = os.Create(filepath.Join(t.TempDir(), "seed.iso"))
	must.Do(err)
	defer start.file.Close()
	_, _ = image.WriteTo(start)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("it took %d bytes of memory", after.TotalAlloc-before.TotalAlloc)
	}
	must.Do(start.file.Truncate(image.Size())) // the rest is zeros
	if listing := run(t, "bsdtar", "-tvf", start.file.Name()); !strings.Contains(listing, fmt.Sprint(size)) {
		t.Error(listing)
	}
}

type firstBytes struct {
	file *os.File
	left int
}

func (f *firstBytes) Write(p []byte) (int, error) {
	if f.left -= len(p); f.left < 0 {
		return 0, io.ErrShortWrite
	}
	return f.file.Write(p)
}
