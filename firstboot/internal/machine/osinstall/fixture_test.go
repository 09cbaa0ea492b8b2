package osinstall

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/seed"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	diskSize = 16 * mib
	// The image has one partition, from 1 MiB to imageEnd.
	imageEnd = 5 * mib
	// token stands for the secret part of an armed machine's URLs.
	token = "/s3cret/"
)

// oldData fills every disk, so that any write shows, even of zeros.
var oldData = bytes.Repeat([]byte{0xa5}, diskSize)

// A bench is a machine whose disks are files, and a server with an install for it.
type bench struct {
	*testing.T
	in      *Installer
	job     plan.Installation
	console bytes.Buffer
	// raw is the disk that the image holds.
	raw, seed []byte
	url       string

	mu      sync.Mutex
	files   map[string][]byte
	reports []plan.InstallReport
	// fault, if set, may answer in the server's place.
	fault func(w http.ResponseWriter, r *http.Request) (answered bool)
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{T: t, files: map[string][]byte{}}
	b.in = New(&b.console)
	b.in.root = t.TempDir()
	b.in.pace = pace{
		retry: time.Millisecond, network: 200 * time.Millisecond, stall: time.Minute,
		quiet: 10 * time.Millisecond, disk: 50 * time.Millisecond, progress: time.Minute,
	}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.url = server.URL + token
	b.addDisk("sda", "DATA", 0xd1)
	b.addDisk("sdb", "SYSTEM", 0xd2)

	image := filepath.Join(t.TempDir(), "raw")
	content := make([]byte, imageEnd+mib)
	random := rand.NewChaCha8([32]byte{})
	_, _ = random.Read(content[:440])
	_, _ = random.Read(content[mib : 2*mib+100])
	_, _ = random.Read(content[4*mib : 4*mib+100])
	b.check(os.WriteFile(image, content, 0o600))
	b.run("label: gpt\nstart=1MiB, size=4MiB\n", "sfdisk", "--quiet", "--no-tell-kernel", "--no-reread", image)
	b.raw = b.read(image)

	iso, err := seed.New(map[string][]byte{"user-data": []byte("#cloud-config\n"), "meta-data": []byte("instance-id: a\n")}, "")
	b.check(err)
	var written bytes.Buffer
	_, err = iso.WriteTo(&written)
	b.check(err)
	b.seed = written.Bytes()

	b.job = plan.Installation{
		Format: plan.InstallationFormat, Disk: plan.DiskSelector{Serial: "SYSTEM"}, ReportURL: b.url + "report",
		DataDisks: []plan.Disk{{DiskSelector: plan.DiskSelector{Serial: "DATA"}, Mount: "/var/lib/data"}},
		Image:     b.offer("image", b.raw), Seed: b.offer("seed", b.seed),
	}
	return b
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) read(path string) []byte {
	b.Helper()
	content, err := os.ReadFile(path)
	b.check(err)
	return content
}

func (b *bench) run(input, program string, args ...string) string {
	b.Helper()
	if _, err := exec.LookPath(program); err != nil {
		b.Skipf("%s is not installed; make unit installs it", program)
	}
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func (b *bench) device(name string) string { return filepath.Join(b.in.root, "dev", name) }

func (b *bench) put(path, content string) {
	b.Helper()
	path = filepath.Join(b.in.root, path)
	b.check(os.MkdirAll(filepath.Dir(path), 0o755))
	b.check(os.WriteFile(path, []byte(content), 0o600))
}

// addDisk adds a SCSI disk whose WWN is 50000000000000 and one more byte.
func (b *bench) addDisk(name, serial string, wwn byte) {
	b.Helper()
	dir := "sys/block/" + name + "/"
	b.put("dev/"+name, string(oldData))
	b.put(dir+"queue/logical_block_size", "512\n")
	b.put(dir+"device/vpd_pg80", "\x00\x80\x00\x00"+serial)
	b.put(dir+"device/vpd_pg83", "\x00\x83\x00\x0c\x01\x03\x00\x08\x50\x00\x00\x00\x00\x00\x00"+string([]byte{wwn}))
	b.put(dir+"size", fmt.Sprintln(diskSize/sectorSize))
}

func (b *bench) offer(name string, content []byte) plan.Download {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.files[name] = content
	return plan.Download{URL: b.url + name, Digest: fmt.Sprintf("%x", sha256.Sum256(content))}
}

func (b *bench) qcow2(options ...string) []byte {
	b.Helper()
	b.put("raw", string(b.raw))
	out := filepath.Join(b.in.root, "qcow2")
	b.run("", "qemu-img", append(append([]string{"convert", "-f", "raw", "-O", "qcow2"}, options...), filepath.Join(b.in.root, "raw"), out)...)
	return b.read(out)
}

func (b *bench) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	if b.fault != nil && b.fault(w, r) {
		b.mu.Unlock()
		return
	}
	content, found := b.files[strings.TrimPrefix(r.URL.Path, token)]
	var report plan.InstallReport
	if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&report) == nil {
		b.reports, found = append(b.reports, report), true
	}
	b.mu.Unlock()
	if !found {
		http.NotFound(w, r)
		return
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func (b *bench) lastReport() plan.InstallReport {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.reports) == 0 {
		return plan.InstallReport{}
	}
	return b.reports[len(b.reports)-1]
}

func (b *bench) untouched(names ...string) {
	b.Helper()
	for _, name := range names {
		if !bytes.Equal(b.read(b.device(name)), oldData) {
			b.Errorf("%s was written", name)
		}
	}
}

// installs runs the job, and has sfdisk judge the table that it leaves on a disk.
func (b *bench) installs(name string) {
	b.Helper()
	b.check(b.in.Install(b.Context(), b.job))
	if verdict := b.run("", "sfdisk", "--verify", b.device(name)); !strings.HasPrefix(verdict, b.device(name)+":\nNo errors detected") {
		b.Fatalf("sfdisk says:\n%s", verdict)
	}
	var dump struct {
		PartitionTable struct{ Partitions []struct{ Start, Size int } }
	}
	b.check(json.Unmarshal([]byte(b.run("", "sfdisk", "--json", b.device(name))), &dump))
	if got, want := fmt.Sprint(dump.PartitionTable.Partitions), "[{2048 8192} {28672 2048}]"; got != want {
		b.Fatalf("the partitions are %s, want %s", got, want)
	}
	disk := b.read(b.device(name))
	if !bytes.Equal(disk[:440], b.raw[:440]) || !bytes.Equal(disk[mib:imageEnd], b.raw[mib:imageEnd]) {
		b.Error("the disk differs from the image")
	}
	if !bytes.HasPrefix(disk[28672*sectorSize:], b.seed) {
		b.Error("the last partition is not the seed")
	}
	if last := b.lastReport(); last.State != plan.InstallDone || !strings.Contains(last.Message, "/dev/"+name) {
		b.Errorf("the last report is %+v", last)
	}
	b.untouched("sda")
}

// fails runs the job, whose error must have a text and reach the server.
func (b *bench) fails(text string) {
	b.Helper()
	err := b.in.Install(b.Context(), b.job)
	if err == nil || !strings.Contains(err.Error(), text) {
		b.Fatalf("got %v, want an error with %q", err, text)
	}
	if last := b.lastReport(); last.State != plan.InstallFailed || last.Message != err.Error() {
		b.Errorf("the last report is %+v", last)
	}
	if said := err.Error() + b.console.String(); strings.Contains(said, token) {
		b.Errorf("the secret URL is shown:\n%s", said)
	}
}
