package netboot

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// load does what iPXE and then "firstboot install" do before the disk is written.
func (m machine) load(name, mac string) (job plan.Installation) {
	m.t.Helper()
	script := m.netboot(mac)
	m.get(after(script, "kernel --name kernel "), http.StatusOK)
	m.get(after(script, "initrd --name initrd "), http.StatusOK)
	if files, err := unpack(m.get(after(script, "initrd --name rekindle.cpio "), http.StatusOK)); err != nil || files[after(script, "rdinit=/")] != firstboot {
		m.t.Errorf("the initrd of %s does not have firstboot as its init: %v", name, err)
	}
	if err := json.Unmarshal([]byte(m.get(after(script, plan.InstallationParameter+"="), http.StatusOK)), &job); err != nil {
		m.t.Errorf("the instructions of %s: %v", name, err)
		return job
	}
	for _, d := range []plan.Download{job.Image, job.Seed} {
		content := m.get(d.URL, http.StatusOK)
		if fmt.Sprintf("%x", sha256.Sum256([]byte(content))) != d.Digest {
			m.t.Errorf("%s has another digest", d.URL)
		}
		if config := must.Get(os.ReadFile(filepath.Join(m.out, "nodes", name, "user-data"))); d == job.Seed && !strings.Contains(content, string(config)) {
			m.t.Errorf("the seed does not hold the config of %s", name)
		}
	}
	return job
}

func TestAMachineIsInstalledOnceForEachArming(t *testing.T) {
	r := newRoom(t, "")
	m, other := r.machine(1), r.machine(2)
	expectIn(t, m.get("/boot.ipxe", http.StatusOK), "chain --autofree "+r.http.URL+"/boot/${netX/mac:hexhyp}?")
	m.expectDisk(cp1MAC, "cp-1: booting from disk at 127.1.0.1, since it is not armed")

	token := r.arm("cp-1", time.Hour)
	other.expectDisk("52-54-00-00-00-99", "no node has this MAC address")
	m.get("/install/cp-1/"+token+"/seed.iso", http.StatusNotFound) // nothing is bound yet
	job := m.load("cp-1", cp1MAC)
	if job.Disk.Serial != "S1" || len(job.DataDisks) != 1 || job.DataDisks[0].Serial != "S2" {
		t.Errorf("the installer is told of the disks %v and %v", job.Disk, job.DataDisks)
	}

	r.restart()
	other.expectDisk(cp1MAC, "bound to 127.1.0.1, which asked first")
	other.get(job.Seed.URL, http.StatusForbidden)
	m.get(strings.Replace(job.Seed.URL, token, strings.ToLower(token), 1), http.StatusNotFound)
	m.report(strings.Replace(job.ReportURL, token, "x", 1), plan.InstallDone, "", http.StatusNotFound)
	m.report(job.ReportURL, plan.InstallRunning, "reading "+job.Seed.URL+"\n\x1b[2J", http.StatusOK)
	m.get(job.Seed.URL, http.StatusOK)
	m.report(job.ReportURL, plan.InstallDone, "", http.StatusOK)
	m.report(job.ReportURL, plan.InstallDone, "", http.StatusOK) // as if the answer was lost

	r.restart()
	m.expectDisk(cp1MAC, "since it is not armed")
	m.get(job.Seed.URL, http.StatusNotFound)
	r.expectLogged("cp-1: booting the installer of debian", "cp-1: downloading cloud.debian.org/", "cp-1: fetched its config", "cp-1: installing: reading", "cp-1: installed")
	if log := r.logged(); strings.Contains(log, token) || strings.Contains(log, "\x1b") {
		t.Errorf("the log has the token or a control character:\n%s", log)
	}

	r.arm("cp-1", time.Hour)
	m.report(job.ReportURL, plan.InstallDone, "", http.StatusNotFound)
	if again := other.load("cp-1", cp1MAC); again.Seed.URL == job.Seed.URL {
		t.Error("a second arming has the first one's URL")
	}
}

func TestAFailedInstallIsTriedAgainFromAnyAddress(t *testing.T) {
	r := newRoom(t, "")
	r.arm("cp-1", time.Hour)
	r.machine(1).get(after(r.machine(1).netboot(cp1MAC), "imgfetch "), http.StatusOK)
	job := r.machine(2).load("cp-1", cp1MAC)
	r.machine(2).report(job.ReportURL, plan.InstallFailed, "no disk has serial S1", http.StatusOK)
	r.machine(3).load("cp-1", cp1MAC)
	r.expectLogged("iPXE could not load", "cp-1: install failed: no disk has serial S1")
}

func TestWhatSendsAnArmedMachineToItsDisk(t *testing.T) {
	for why, change := range map[string]func(*room){
		"its arming has expired":                        func(r *room) { r.arm("cp-1", -time.Second) },
		"it is not armed":                               func(r *room) { must.Get(r.folder.Armings.Cancel("cp-1")) },
		"cp-1.json is damaged":                          func(r *room) { r.write(filepath.Join(r.out, "armed", "cp-1.json"), `{"format":1,"tok`) },
		"is now declared as the disk with serial S3":    func(r *room) { r.edit("S1", "S3") },
		"is not the file that index.json describes":     func(r *room) { r.write(filepath.Join(r.out, "nodes", "cp-1", "user-data"), "edited") },
		"index.json is damaged":                         func(r *room) { r.write(filepath.Join(r.out, "index.json"), "{") },
		"run `rekindle fetch`":                          func(r *room) { r.edit("os: debian", "os: ubuntu") },
		"is an amd64 machine, and is declared as arm64": func(r *room) { r.edit("os: debian", "os: debian, arch: arm64") },
	} {
		t.Run(why, func(t *testing.T) {
			r := newRoom(t, "")
			r.arm("cp-1", time.Hour)
			change(r)
			r.machine(1).expectDisk(cp1MAC, why)
		})
	}
}

func TestWhatKeepsAMachineFromBeingArmed(t *testing.T) {
	for want, change := range map[string]func(*room){
		"is out of date":          func(r *room) { r.declare("S1", "S3") },
		"set install.disk":        func(r *room) { r.edit(", install: {serial: S1}", "") },
		"set its mac":             func(r *room) { r.edit(`, mac: "52:54:00:00:09:01"`, "") },
		"run `rekindle fetch`":    func(r *room) { r.edit("os: debian", "os: flatcar") },
		"another cluster; run `r": func(r *room) { r.folder = newRoom(r.t, "").folder },
		"can swap names": func(r *room) {
			r.declare("{serial: S1}", "{disk: /dev/sda}")
			r.edit("{serial: S2}", "{disk: /dev/sdb}")
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRoom(t, "")
			change(r)
			_, err := r.prepare("cp-1")
			expectIn(t, fmt.Sprint(err), want)
		})
	}
}

func TestAFileThatWasDamagedAfterItsFetchIsNoticed(t *testing.T) {
	r := newRoom(t, "")
	n := r.workspace.Cluster.Nodes()[0]
	pins := map[string]string{}
	for _, file := range must.Get(Files(t.Context(), n.System(), nil)) {
		pins[file.URL] = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Repeat(file.URL, 2000))))
	}
	for url := range pins {
		r.fetch(n)
		if err := r.folder.CheckPins(t.Context(), n, pins); err != nil {
			t.Fatal(err)
		}
		r.write(filepath.Join(r.out, "artifacts", mirrored(url)), "cut short")
		expectIn(t, fmt.Sprint(r.folder.CheckPins(t.Context(), n, pins)), mirrored(url)+" is not the file that the lock file pins")
	}
}

func TestOnlyArtifactsAreServedToAll(t *testing.T) {
	r := newRoom(t, "")
	m := r.machine(1)
	r.write(filepath.Join(r.out, "artifacts", "example.org", "file"), "0123456789")
	r.write(filepath.Join(r.out, "artifacts", ".partial", "file"), "01234")
	if err := os.Symlink("../nodes/cp-1/user-data", filepath.Join(r.out, "artifacts", "link")); err != nil {
		t.Fatal(err)
	}
	for _, prefix := range []string{"/artifacts/", "/files/"} {
		status, content := m.do(http.MethodGet, prefix+"example.org/file", "", func(r *http.Request) { r.Header.Set("Range", "bytes=7-") })
		if status != http.StatusPartialContent || content != "789" {
			t.Errorf("a range under %s is %d, %q", prefix, status, content)
		}
		for _, name := range []string{"", "example.org", "example.org/", ".partial/file", "link", "../index.json", "%2e%2e/nodes/cp-1/user-data"} {
			m.get(prefix+name, http.StatusNotFound)
		}
	}
	for _, path := range []string{"/", "/index.json", "/nodes/cp-1/user-data", "/install/cp-1/", "/ipxe/..%2findex.json"} {
		m.get(path, http.StatusNotFound)
	}
	m.get(fmt.Sprintf("/files/sha256/%x", sha256.Sum256([]byte(firstboot))), http.StatusOK)
	r.expectLogged("127.1.0.1: downloading firstboot")

	if status, _ := m.do(http.MethodGet, "/boot.ipxe", "", func(r *http.Request) { r.Host = "a;b" }); status != http.StatusBadRequest {
		t.Errorf("a host that iPXE would read as syntax gets %d", status)
	}
}

func Test500MachinesInstallAtOnce(t *testing.T) {
	const count = 500
	name := func(i int) string { return fmt.Sprintf("w-%d", i) }
	mac := func(i int) string { return fmt.Sprintf("52:54:00:00:%02x:%02x", i>>8, i&255) }
	var nodes strings.Builder
	for i := range count {
		fmt.Fprintf(&nodes, "  - {name: %s, address: 198.18.%d.%d, mac: %q}\n", name(i), i/250, i%250+1, mac(i))
	}
	r := newRoom(t, nodes.String()+"network: {pods: 10.0.0.0/14}\n")
	for i := range count {
		r.arm(name(i), time.Hour)
	}
	began := time.Now()
	var machines sync.WaitGroup
	for i := range count {
		machines.Go(func() {
			m := r.machine(i + 1)
			m.report(m.load(name(i), mac(i)).ReportURL, plan.InstallDone, "", http.StatusOK)
			if m.netboot(mac(i)) != diskScript {
				t.Errorf("%s would be wiped twice", name(i))
			}
		})
	}
	machines.Wait()
	t.Logf("%d machines were served in %s", count, time.Since(began))
	if installed := strings.Count(r.logged(), ": installed, "); installed != count {
		t.Errorf("the log has %d installs", installed)
	}
}

func TestTheManualsExampleNetboots(t *testing.T) {
	_, example, _ := strings.Cut(string(must.Get(os.ReadFile("../../../docs/bare-metal.md"))), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	r := roomOf(t, example)
	for i, n := range r.workspace.Cluster.Nodes() {
		r.arm(n.Name, time.Hour)
		m := r.machine(i + 1)
		m.get(after(m.netboot(n.MAC), "initrd --name rekindle.cpio "), http.StatusOK)
	}
}

func TestANodesOwnImageIsServedByItsDigest(t *testing.T) {
	var keys []string
	at := map[string]string{}
	for _, name := range []string{"disk", "kernel", "initrd"} {
		url := "https://images.test/" + name + "?signature=s3cret"
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Repeat(url, 2000))))
		keys, at[name] = append(keys, fmt.Sprintf("%s: {url: %q, sha256: %s}", name, url, digest)), "/artifacts/sha256/"+digest
	}
	r := roomOf(t, strings.Replace(clusterHead, "{os: debian,", "{os: debian, image: {"+strings.Join(keys, ", ")+"},", 1))
	m, n := r.machine(1), r.workspace.Cluster.Nodes()[0]
	r.arm("cp-1", time.Hour)
	script := m.netboot(cp1MAC)
	installation := m.get(after(script, "rekindle.install="), http.StatusOK)
	expectIn(t, script, at["kernel"], at["initrd"])
	expectIn(t, installation, at["disk"])
	expectIn(t, m.get(at["disk"], http.StatusOK), "images.test/disk")
	if index := must.Get(os.ReadFile(filepath.Join(r.out, "index.json"))); strings.Contains(script+installation+r.logged()+string(index), "s3cret") {
		t.Error("a URL's signature is passed on")
	}

	if err := r.folder.CheckPins(t.Context(), n, nil); err != nil {
		t.Fatal(err)
	}
	r.write(filepath.Join(r.out, at["disk"]), "cut short")
	expectIn(t, fmt.Sprint(r.folder.CheckPins(t.Context(), n, nil)), "not the file that the cluster file pins")
}
