package host

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Consoles are the paths of terminals.
type Consoles []string

// OtherConsoles returns those that systemd's output does not reach. It writes only to the kernel's
// last console, which on a cloud image is the serial port, and on other images the screen.
func OtherConsoles() Consoles {
	active, _ := os.ReadFile(plan.ConsolesPath) // without it, there may still be a screen
	return otherConsoles(strings.Fields(string(active)))
}

var screenName = regexp.MustCompile(`^tty\d+$`)

func otherConsoles(active []string) (others Consoles) {
	if !slices.ContainsFunc(active, screenName.MatchString) {
		others = append(others, "/dev/tty0")
	}
	for _, name := range active[:max(0, len(active)-1)] {
		others = append(others, "/dev/"+name)
	}
	return others
}

// Write never waits and never fails: a terminal may be absent or stopped, and the journal has the text.
// It opens each anew, since the start of a login prompt cuts off those who have its terminal open.
func (c Consoles) Write(text []byte) (int, error) {
	for _, path := range c {
		if fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			_, _ = unix.Write(fd, bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
			unix.Close(fd)
		}
	}
	return len(text), nil
}
