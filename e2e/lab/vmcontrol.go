package lab

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// WatcherUnits is a node's key units, in YAML, that opens the lab's shell and journal on a stock image.
const WatcherUnits = `[
  {name: lab-shell.service, content: "[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=sh -c '` +
	`exec <>/dev/virtio-ports/shell >&0; while read -r id script; do echo $$script | base64 -d >/run/lab-script; ` +
	`sh -e /run/lab-script </dev/null >/run/lab-shell 2>&1; echo \"$$id $$? $$(base64 -w0 /run/lab-shell)\"; done'"},
  {name: lab-journal.service, content: "[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=sh -c '` +
	`exec journalctl --boot --follow --lines=all --no-hostname --output=short-monotonic >/dev/virtio-ports/journal'"}]`

// A dialogue is a stream of lines, on which each answer has its question's number. Answers that
// come too late are passed over.
type dialogue struct {
	mu     sync.Mutex
	conn   *os.File
	lines  *bufio.Reader
	number int
}

func newDialogue(conn *os.File) *dialogue { return &dialogue{conn: conn, lines: bufio.NewReader(conn)} }

func (d *dialogue) ask(ctx context.Context, question func(number int) string, answers func(number int, line string) bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(time.Minute)
	}
	if err := d.conn.SetDeadline(deadline); err != nil {
		return err
	}
	d.number++
	if _, err := io.WriteString(d.conn, question(d.number)+"\n"); err != nil {
		return err
	}
	for {
		line, err := d.lines.ReadString('\n')
		if err != nil || answers(d.number, line) {
			return err
		}
	}
}

// Exec runs a shell script as root in a VM that has booted parts.Furnished or has WatcherUnits, and
// returns what it prints. It needs no network. As on a Machine, it is to observe or to cause a fault.
func (v *VM) Exec(ctx context.Context, script string) (string, error) {
	q, err := v.running()
	if err != nil {
		return "", err
	}
	var fields []string // the number, the exit status and the output
	if err := q.shell.ask(ctx, func(number int) string {
		return fmt.Sprintf("%d %s", number, base64.StdEncoding.EncodeToString([]byte(script)))
	}, func(number int, line string) bool {
		fields = strings.Split(line, " ")
		return len(fields) == 3 && fields[0] == fmt.Sprint(number)
	}); err != nil {
		return "", fmt.Errorf("the shell of %s does not answer: %w", v.hardware.Name, err)
	}
	out, err := base64.StdEncoding.DecodeString(fields[2])
	if err == nil && fields[1] != "0" {
		err = fmt.Errorf("on %s, %q: exit status %s: %s", v.hardware.Name, script, fields[1], out)
	}
	return string(out), err
}

// Unplug pulls the cable of a NIC, counted from 0, so that its link loses its carrier.
func (v *VM) Unplug(ctx context.Context, nic int) error { return v.setLink(ctx, nic, false) }

// Plug undoes Unplug.
func (v *VM) Plug(ctx context.Context, nic int) error { return v.setLink(ctx, nic, true) }

// Hang stops the processor, and leaves the power on.
func (v *VM) Hang(ctx context.Context) error { return v.command(ctx, "stop", "{}") }

func (v *VM) setLink(ctx context.Context, nic int, up bool) error {
	return v.command(ctx, "set_link", fmt.Sprintf(`{"name": %q, "up": %t}`, nicName(nic), up))
}

func (v *VM) command(ctx context.Context, name, arguments string) error {
	q, err := v.running()
	if err != nil {
		return err
	}
	var answer struct {
		ID    int
		Error struct{ Desc string }
	}
	if err := q.monitor.ask(ctx, func(number int) string {
		// The first command opens the session. Later, it is refused and does no harm.
		return fmt.Sprintf(`{"execute": "qmp_capabilities"} {"id": %d, "execute": %q, "arguments": %s}`, number, name, arguments)
	}, func(number int, line string) bool {
		answer.ID, answer.Error.Desc = 0, ""
		return json.Unmarshal([]byte(line), &answer) == nil && answer.ID == number
	}); err != nil {
		return fmt.Errorf("the QEMU of %s does not answer: %w", v.hardware.Name, err)
	}
	if answer.Error.Desc != "" {
		return fmt.Errorf("%s: %s", v.hardware.Name, answer.Error.Desc)
	}
	return nil
}
