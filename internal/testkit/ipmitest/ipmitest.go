// Package ipmitest runs OpenIPMI's simulator, as the BMC of a machine that is two files.
package ipmitest

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// The login of every simulator.
const (
	User     = "admin"
	Password = "p4ss$word"
)

const (
	lan = `name "bmc"
set_working_mc 0x20
startlan 1
  addr %s %d
  priv_limit admin
  allowed_auths_admin none md5 straight
  guid %s
endlan
chassis_control "./chassis"
user 2 true %q %q admin 10 none md5 straight
`
	board = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`
	// The simulator calls this as "get NAME" and "set NAME VALUE".
	chassis = `#!/bin/sh
case $1 in
get) echo "$2:$(cat "$2")" ;;
set) echo "$2 $3" >>orders; echo "$3" >"$2.new"; mv "$2.new" "$2" ;;
esac
`
)

// BMC is one simulator.
type BMC struct{ dir string }

// Start runs one until the test ends, for a machine that is off. command makes its process.
func Start(t *testing.T, at netip.AddrPort, uuid string, command func(program string, args ...string) *exec.Cmd) *BMC {
	b := &BMC{dir: t.TempDir()}
	for name, text := range map[string]string{
		"lan.conf": fmt.Sprintf(lan, at.Addr(), at.Port(), strings.ReplaceAll(uuid, "-", ""), User, Password), "board.emu": board,
		"chassis": chassis, "power": "0\n", "boot": "default\n", "orders": "",
	} {
		if err := os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	cmd := command("ipmi_sim", "--config-file", "lan.conf", "--command-file", "board.emu", "--state-dir", ".", "--nostdio")
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.dir, t.Output(), t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended with the test's context
		_ = cmd.Wait()
	})
	return b
}

// Orders returns all that it has done to the machine, such as "boot pxe" and "power 1".
func (b *BMC) Orders() []string {
	return strings.FieldsFunc(string(must.Get(os.ReadFile(filepath.Join(b.dir, "orders")))), func(r rune) bool { return r == '\n' })
}

// Halted tells it that the machine has powered itself off.
func (b *BMC) Halted() error {
	path := filepath.Join(b.dir, "power")
	return errors.Join(os.WriteFile(path+".halted", []byte("0\n"), 0o600), os.Rename(path+".halted", path))
}
