package netboot

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/unit"
	ignition "github.com/coreos/ignition/v2/config/v3_4"
	"github.com/coreos/ignition/v2/config/v3_4/types"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

const (
	liveNodes = `  - {name: w-1, os: flatcar, address: 198.18.9.2/24, mac: "52:54:00:00:09:02", vlan: 40}
  - {name: w-2, os: fedora-coreos, address: 198.18.9.3/24, mac: "52:54:00:00:09:03", vlan: 40}
`
	flatcarAt = "/artifacts/stable.release.flatcar-linux.net/amd64-usr"
	coreOSAt  = "/artifacts/builds.coreos.fedoraproject.org/prod/streams/stable/builds/42.20250705.3.0/x86_64/fedora-coreos-42.20250705.3.0-live"
)

// liveSystems holds each OS's boot line and installer, as its project documents them. SERVER stands
// for the server's URL, and FOLDER for where the live config writes.
var liveSystems = map[string]struct {
	mac, kernel, initrd, line, configAt, installer, network string
}{
	"w-1": {
		"52-54-00-00-09-02", flatcarAt + "/4230.2.1/flatcar_production_pxe.vmlinuz", flatcarAt + "/4230.2.1/flatcar_production_pxe_image.cpio.gz",
		"flatcar.first_boot=1", "usr/share/oem/config.ign",
		"flatcar-install -b SERVER" + flatcarAt + " -V 4230.2.1 -i FOLDER/config.ign -d /dev/sdb", networkdDir,
	},
	"w-2": {
		"52-54-00-00-09-03", coreOSAt + "-kernel.x86_64", coreOSAt + "-initramfs.x86_64.img",
		"ignition.firstboot ignition.platform.id=metal coreos.live.rootfs_url=SERVER" + coreOSAt + "-rootfs.x86_64.img", "config.ign",
		"coreos-installer install --offline --ignition-file FOLDER/config.ign /dev/sdb", keyfileDir,
	},
}

// liveConfig returns what Ignition makes of the config in a script's initrd.
func (m machine) liveConfig(script, configAt string) (types.Config, map[string]string) {
	m.t.Helper()
	files := must.Get(unpack(m.get(after(script, "initrd --name rekindle.cpio "), http.StatusOK)))
	config, report, err := ignition.Parse([]byte(files[configAt]))
	if err != nil || len(report.Entries) > 0 {
		m.t.Fatalf("Ignition says %v: %s", err, report)
	}
	return config, files
}

// runLive runs a live config's unit in a folder, with an installer that notes its command and ends
// with some lines of shell. It returns that command.
func (r *room) runLive(config types.Config, disk, ending string) (command string, err error) {
	dir := r.t.TempDir()
	for _, file := range config.Storage.Files {
		r.write(filepath.Join(dir, filepath.Base(file.Path)), string(must.Get(contentOf(file))))
	}
	for _, name := range []string{"flatcar-install", "coreos-installer"} {
		r.write(filepath.Join(dir, name), "#!/bin/sh\nprintf %s \"${0##*/} $*\" >ran\n"+ending)
	}
	r.write(filepath.Join(dir, "sleep"), "#!/bin/sh\n[ $1 = 120 ]")
	r.write(filepath.Join(dir, "sync"), "#!/bin/sh\n")
	env, args := []string{"DISK=" + disk, "PATH=" + dir + ":" + os.Getenv("PATH")}, []string{}
	for _, option := range must.Get(unit.DeserializeOptions(strings.NewReader(*config.Systemd.Units[0].Contents))) {
		switch option.Name {
		case "Environment":
			env = append(env, option.Value)
		case "ExecStart":
			args = strings.Fields(strings.ReplaceAll(option.Value, liveDir, dir))
		}
	}
	cmd := exec.CommandContext(r.t.Context(), "bash", args[1:]...)
	env = append(env, "REKINDLE_BIN="+filepath.Join(dir, "bin"))
	cmd.Env = env
	said, err := cmd.CombinedOutput()
	r.t.Logf("%s", said)
	ran, _ := os.ReadFile(filepath.Join(dir, "ran")) // it may not have
	return strings.NewReplacer(dir, "FOLDER", r.http.URL, "SERVER").Replace(string(ran)), err
}

func TestFlatcarAndFedoraCoreOSRunTheirOwnInstallers(t *testing.T) {
	for name, system := range liveSystems {
		t.Run(name, func(t *testing.T) {
			r := newRoom(t, liveNodes)
			m := r.machine(1)
			r.arm(name, time.Hour)
			script := m.netboot(system.mac)
			expectIn(t, strings.ReplaceAll(script, r.http.URL, "SERVER"),
				"kernel --name kernel SERVER"+system.kernel+" initrd=rekindle.cpio initrd=initrd "+system.line+" ", "initrd --name initrd SERVER"+system.initrd+" ")
			m.get(system.kernel, http.StatusOK)
			config, _ := m.liveConfig(script, system.configAt)
			if own := must.Get(os.ReadFile(filepath.Join(r.out, "nodes", name, "config.ign"))); string(must.Get(contentOf(config.Storage.Files[0]))) != string(own) {
				t.Error("the installer is not given the node's config")
			}

			if ran, err := r.runLive(config, "", ""); err == nil || ran != "" {
				t.Errorf("with an ambiguous disk, it ran %q and ended with %v", ran, err)
			}
			r.expectLogged(name + `: install failed: two disks have "serial S1":  /dev/sda and /dev/sdb`)
			if _, err := r.runLive(config, "/dev/sdb", `echo 'C:\ is full' >&2; exit 1`); err == nil {
				t.Error("the installer's failure passed for success")
			}
			r.expectLogged(`C:\ is full; the disk has been erased, and will not boot until it is installed again; it stays armed`)
			if _, err := r.runLive(config, "/dev/old", `for disk; do :; done; echo "$disk is busy"; exit 1`); err == nil {
				t.Error("the installer's failure passed for success")
			}
			r.expectLogged("/dev/old is busy; it stays armed")
			if ran, err := r.runLive(config, "/dev/sdb", ""); err != nil || ran != system.installer {
				t.Errorf("it ran %q and ended with %v; want %q", ran, err, system.installer)
			}
			r.expectLogged("warning: no room for a boot entry")
			m.expectDisk(system.mac, name+": installed")
		})
	}
}

func TestALiveSystemTakesTheDeclaredNetworkOnlyWhereDHCPWillNotDo(t *testing.T) {
	r := newRoom(t, liveNodes)
	m := r.machine(1)
	for name, system := range liveSystems {
		r.arm(name, time.Hour)
		for query, want := range map[string]bool{"link=net0&lease=192.0.2.254": false, "link=net0-40&lease=192.0.2.254": true, "link=net0&lease=": true} {
			config, files := m.liveConfig(m.get("/boot/"+system.mac+"?"+query, http.StatusOK), system.configAt)
			written := slices.ContainsFunc(config.Storage.Files, func(f types.File) bool { return filepath.Dir(f.Path) == system.network })
			_, early := files["etc/coreos-firstboot-network"]
			if written != want || early != (want && system.network == keyfileDir) {
				t.Errorf("%s with %s: network files are written: %t, and in the initrd: %t", name, query, written, early)
			}
		}
	}
}
