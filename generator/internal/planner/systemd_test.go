package planner_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// verify has systemd load the node's units, with every program replaced by one that exists here.
func (n node) verify(logLevel string) string {
	n.t.Helper()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		n.t.Skip("systemd-analyze is not installed")
	}
	dir := n.t.TempDir()
	cmd := exec.CommandContext(n.t.Context(), "systemd-analyze", "verify", "--man=no", "--recursive-errors=no")
	cmd.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL="+logLevel)
	for _, u := range n.Plan.Units {
		path := filepath.Join(dir, u.Name)
		text := regexp.MustCompile(`ExecStart=/opt/bin/\S+`).ReplaceAllString(u.Content, "ExecStart=/bin/true")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			n.t.Fatal(err)
		}
		cmd.Args = append(cmd.Args, path)
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	f := file{top: `proxy: {http: "http://proxy.example.com"}`, defaults: fmt.Sprintf("trustedCAs: [%q]", secrets(t).EtcdCA.Bundle())}
	for _, name := range []string{"cp", "db"} {
		n := f.plan(t, name)
		said := n.verify("warning")
		for _, u := range n.Plan.Units {
			wantNotIn(t, said, u.Name)
			if u.Enabled != (u.Name == plan.FirstbootUnit) || u.Enabled != strings.Contains(u.Content, "[Install]") {
				t.Errorf("%s: only firstboot may be enabled, by a preset too", u.Name)
			}
		}
	}
}

func TestSystemdReadsArgumentsAsWritten(t *testing.T) {
	values := []string{
		"two words", "%h and 100%", "$HOME ${PATH} $$", `"double" 'single'`, `back\slash\`, `\n`, " ; ", "`id`", "# not a comment", "żółć ☃", "",
	}
	var args, want []string
	for _, value := range values {
		args = append(args, strconv.Quote("x="+value))
		// Variables are expanded only when the program starts: then $$ becomes $.
		want = append(want, "--x="+strings.ReplaceAll(value, "$", "$$"))
	}
	dump := file{kubernetes: "scheduler: {args: [" + strings.Join(args, ", ") + "]}"}.plan(t, "cp").verify("debug")

	// The dump quotes a word as Go does, but escapes $ and ` too.
	line := regexp.MustCompile(`Command Line: .*--x=.*`).FindString(dump)
	var got []string
	for _, word := range regexp.MustCompile(`"--x=(\\.|[^"\\])*"|--x=\S*`).FindAllString(line, -1) {
		if unquoted, err := strconv.Unquote(strings.NewReplacer(`\\`, `\\`, `\$`, "$", "\\`", "`").Replace(word)); err == nil {
			word = unquoted
		}
		got = append(got, word)
	}
	if !slices.Equal(got, want) {
		t.Errorf("systemd reads\n%q, want\n%q", got, want)
	}
}
