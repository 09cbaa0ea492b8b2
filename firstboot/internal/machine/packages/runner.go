package packages

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A runner runs a package manager's commands.
type runner struct {
	proxy plan.Proxy
	// dir takes their output for a moment.
	dir string
	// free has room for the one command that may run.
	free chan struct{}
	// current is nil between commands.
	current atomic.Pointer[command]
}

func newRunner(proxy plan.Proxy, dir string) *runner {
	return &runner{proxy: proxy, dir: dir, free: make(chan struct{}, 1)}
}

// A command is one that has been started.
type command struct {
	name  string
	began time.Time
	said  *os.File
}

func (c *command) output() (string, error) {
	text, err := io.ReadAll(io.NewSectionReader(c.said, 0, 1<<24))
	return string(text), err
}

func (c *command) lastWords() string {
	text, _ := c.output() // the command's name is still of use
	return lastWords(text)
}

// slow is how long a command runs before the node says what it is doing.
const slow = 2 * time.Minute

// overdue returns an error while a command is slow.
func (r *runner) overdue() error {
	c := r.current.Load()
	if c == nil || time.Since(c.began) < slow {
		return nil
	}
	return fmt.Errorf("%s has been running for %d minutes: %s", c.name, time.Since(c.began)/time.Minute, cmp.Or(c.lastWords(), "it has said nothing"))
}

func (r *runner) run(ctx context.Context, program string, args ...string) error {
	_, err := r.output(ctx, program, args...)
	return err
}

// output lets a command outlive ctx and firstboot, which a new plan restarts, since a package that is cut off
// half-way may be left broken.
func (r *runner) output(ctx context.Context, program string, args ...string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case r.free <- struct{}{}:
	}
	var text string
	ended := make(chan error, 1)
	go func() {
		defer func() { <-r.free }()
		var err error
		text, err = r.scoped(program, args)
		ended <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-ended:
		return text, err
	}
}

// scoped gives a command a scope of its own, and has it write to a file and not a pipe.
func (r *runner) scoped(program string, args []string) (string, error) {
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return "", err
	}
	said, err := os.CreateTemp(r.dir, "packages")
	if err != nil {
		return "", err
	}
	defer said.Close()
	if err := os.Remove(said.Name()); err != nil {
		return "", err
	}
	cmd := exec.Command("systemd-run", append([]string{"--scope", "--quiet", "--collect", "--", program}, args...)...)
	// The proxy's password is in no argument and no file. needrestart would restart Kubernetes' units.
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive", "LC_ALL=C.UTF-8", "NEEDRESTART_SUSPEND=1")
	for name, value := range map[string]string{"http_proxy": r.proxy.HTTP, "https_proxy": r.proxy.HTTPS, "no_proxy": r.proxy.NoProxy} {
		if value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Stdout, cmd.Stderr = said, said
	c := &command{name: program + " " + args[0], began: time.Now(), said: said}
	r.current.Store(c)
	defer r.current.Store(nil)
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", c.name, err, c.lastWords())
	}
	return c.output()
}

var (
	login    = regexp.MustCompile(`://[^/\s]*@`)
	aptError = regexp.MustCompile(`(?m)^E: .*$`)
)

// lastWords returns apt's errors, or else the end of the output. A repository's or a proxy's URL loses
// its login.
func lastWords(output string) string {
	const most = 400
	output = login.ReplaceAllString(output, "://")
	if errors := aptError.FindAllString(output, 2); errors != nil {
		output = strings.Join(errors, " ")
	}
	output = strings.Join(strings.Fields(output), " ")
	return strings.ToValidUTF8(output[max(0, len(output)-most):], "")
}
