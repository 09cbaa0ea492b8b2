//go:build e2e

package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestLab checks the lab itself, with hand-written configs and no Rekindle.
func TestLab(t *testing.T) {
	ctx := t.Context()
	settings := hostSettings(t)
	l, err := Open(ctx, fmt.Sprintf("self-%d", os.Getpid()))
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			logs := filepath.Join("..", "logs", t.Name())
			t.Log("logs are in", logs, l.SaveLogs(context.Background(), logs))
		}
		check(t, l.Close())
		if mounts, _ := os.ReadFile("/proc/self/mounts"); strings.Contains(string(mounts), l.name) {
			t.Errorf("mounts are left:\n%s", mounts)
		}
		if now := hostSettings(t); now != settings {
			t.Errorf("the host's kernel settings changed from %q to %q", settings, now)
		}
	})
	served := t.TempDir()
	check(t, os.WriteFile(filepath.Join(served, "hello"), []byte("hello"), 0o644))
	l.Artifacts.Add(served)

	boot := func(system OS, address string, dhcp bool, files map[string]string) *Machine {
		config := t.TempDir()
		m, err := l.NewMachine(Hardware{Name: string(system), Address: netip.MustParseAddr(address), DHCP: dhcp})
		check(t, err)
		for name, text := range files {
			check(t, os.WriteFile(filepath.Join(config, name), []byte(strings.ReplaceAll(text, "$MAC", m.Hardware().MAC)), 0o600))
		}
		check(t, m.Image(ctx, system, config))
		check(t, m.PowerOn(ctx))
		return m
	}
	cloudInit := func(address string) map[string]string {
		files := map[string]string{"meta-data": "instance-id: a\n", "user-data": "#cloud-config\nruncmd: [[touch, /etc/configured]]\n"}
		if address != "" {
			files["network-config"] = `{version: 2, ethernets: {nic: {match: {macaddress: "$MAC"}, addresses: [` + address + `/24], gateway4: 192.0.2.1}}}`
		}
		return files
	}
	ignition := map[string]string{"config.ign": `{"ignition": {"version": "3.4.0"},
		"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]},
		"systemd": {"units": [{"name": "configure.service", "enabled": true,
			"contents": "[Service]\nExecStart=touch /etc/configured\n[Install]\nWantedBy=multi-user.target"}]}}`}

	debian := boot(Debian, "192.0.2.11", false, cloudInit("192.0.2.11"))
	rocky := boot(Rocky, "192.0.2.12", false, cloudInit("192.0.2.12"))
	boot(Ubuntu, "192.0.2.13", true, cloudInit(""))
	flatcar := boot(Flatcar, "198.51.100.14", true, ignition)
	coreOS := boot(FedoraCoreOS, "192.0.2.15", true, ignition)

	// A port that nobody listens on refuses, which curl reports as 7; silence is 28.
	reaches := func(from, to *Machine) bool {
		out, err := from.Exec(ctx, fmt.Sprintf("curl -s -m 1 %s:9 || echo $?", to.Hardware().Address))
		check(t, err)
		return out == "7\n"
	}
	up := func(m *Machine) (bootID string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
			out, err := m.Exec(ctx, "test -e /etc/configured; curl -fsS -m 2 -o /dev/null "+ArtifactsURL+"/hello; cat /proc/sys/kernel/random/boot_id")
			if err == nil {
				return out
			} else if time.Now().After(deadline) {
				t.Fatalf("%s did not come up: %v", m.Hardware().Name, err)
			}
		}
	}
	for _, m := range l.Machines() {
		up(m)
		if out, err := m.Exec(ctx, "systemctl is-system-running --wait || systemctl --failed"); out != "running\n" {
			t.Errorf("%s: %s %v", m.Hardware().Name, out, err)
		}
	}
	_, err = flatcar.Exec(ctx, "test ! -w /usr/local/bin; test -w /opt; test ! -w /proc/sys/vm/swappiness; test -w /proc/sys/net/ipv4/ip_forward")
	check(t, err)
	_, err = coreOS.Exec(ctx, "test ! -w /usr/bin; test -w /usr/local/bin")
	check(t, err)

	t.Log("a partition cuts both switched and routed traffic, but not the operator's")
	fault, err := l.Partition(ctx, debian, coreOS)
	check(t, err)
	if !reaches(debian, coreOS) || !reaches(rocky, flatcar) || reaches(debian, rocky) || reaches(flatcar, debian) {
		t.Error("the partition is not where it should be")
	}
	first := up(debian)
	check(t, fault.Heal(ctx))
	if !reaches(flatcar, debian) {
		t.Error("the partition did not heal")
	}
	fault, err = l.Block(ctx, debian, 9)
	check(t, err)
	if reaches(rocky, debian) || !reaches(debian, rocky) {
		t.Error("the blocked port is not where it should be")
	}
	check(t, fault.Heal(ctx))

	t.Log("a power cut closes no connection, and keeps the disk")
	listener, err := l.Listen(9000)
	check(t, err)
	defer listener.Close()
	_, err = debian.Exec(ctx, "touch /etc/kept; systemd-run curl 192.0.2.1:9000")
	check(t, err)
	conn, err := listener.Accept()
	check(t, err)
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1000))
	check(t, err)
	check(t, debian.PowerOff(ctx))
	check(t, conn.SetDeadline(time.Now().Add(200*time.Millisecond)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the peer heard of the power cut: %v", err)
	}
	if journal, err := debian.Journal(ctx); !strings.Contains(journal, "cloud-init") {
		t.Errorf("no journal of a machine that is off: %v", err)
	}
	check(t, debian.PowerOn(ctx))
	second := up(debian)
	if first == second {
		t.Error("the boot ID did not change")
	}
	_, err = debian.Exec(ctx, "test -e /etc/kept; echo marker >/dev/console; systemctl reboot --no-block")
	check(t, err)

	t.Log("a machine that reboots comes back")
	for deadline := time.Now().Add(time.Minute); up(debian) == second; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it did not reboot")
		}
	}
	if console, err := debian.Console(); !strings.Contains(console, "marker") {
		t.Errorf("the console lacks what was written to it: %v", err)
	}

	if routes, err := output(l.Command(ctx, "ip", "route", "show", "default")); err != nil || routes != "" {
		t.Errorf("the switch has a route out: %s %v", routes, err)
	}
}

func hostSettings(t *testing.T) (all string) {
	for _, name := range []string{"vm/overcommit_memory", "kernel/panic", "kernel/pid_max", "kernel/hostname", "kernel/core_pattern", "fs/file-max", "fs/nr_open", "net/ipv4/ip_forward"} {
		value, err := os.ReadFile("/proc/sys/" + name)
		check(t, err)
		all += string(value)
	}
	return all
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
