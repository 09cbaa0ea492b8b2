package status

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// Display shows a cluster while it changes.
type Display interface {
	Show(Report)
	// Close clears the way for what is printed next.
	Close()
}

// NewDisplay returns a table that is redrawn in place if w is a terminal, and otherwise a log with
// a line for each change.
func NewDisplay(w io.Writer) Display {
	if size, ok := terminal(w); ok {
		return &screen{w: w, size: size}
	}
	return &changes{w: w, start: time.Now(), said: map[string]string{}}
}

// IsTerminal reports whether NewDisplay would redraw in place.
func IsTerminal(w io.Writer) bool {
	_, ok := terminal(w)
	return ok
}

func terminal(w io.Writer) (size func() (width, height int), ok bool) {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil, false
	}
	return func() (int, int) {
		width, height, err := term.GetSize(int(file.Fd()))
		if err != nil || width < 2 || height < 3 {
			return 80, 24
		}
		return width, height
	}, true
}

type screen struct {
	w     io.Writer
	size  func() (width, height int)
	drawn []string
}

func (s *screen) Show(r Report) {
	// The cursor can go back only over lines that we counted, and that are still on the screen.
	width, height := s.size()
	lines := wrap(r.lines(r.Nodes), width-1)
	if len(lines) >= height {
		lines = wrap(r.lines(r.waiting()), width-1)
	}
	if len(lines) >= height {
		lines = append(lines[:height-2], lines[len(lines)-1])
	}
	s.draw(lines)
}

func (s *screen) Close() { s.draw(nil) }

func (s *screen) draw(lines []string) {
	if slices.Equal(lines, s.drawn) {
		return
	}
	var frame strings.Builder
	if len(s.drawn) > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", len(s.drawn)) // up, and erase all below
	}
	for _, line := range lines {
		frame.WriteString(line + "\n")
	}
	fmt.Fprint(s.w, frame.String())
	s.drawn = lines
}

func wrap(lines []string, width int) []string {
	var wrapped []string
	for _, line := range lines {
		rest := []rune(line)
		for ; len(rest) > width; rest = rest[width:] {
			wrapped = append(wrapped, string(rest[:width]))
		}
		wrapped = append(wrapped, string(rest))
	}
	return wrapped
}

type changes struct {
	w       io.Writer
	start   time.Time
	said    map[string]string
	notes   []string
	rollout string
	// counts is the last line on the workers of a large cluster, and countedAt its time.
	counts    string
	countedAt time.Time
}

func (c *changes) Show(r Report) {
	for _, row := range r.Nodes {
		// Errors are left out of the comparison: they carry ports and times that change with each try.
		gist := row.State() + row.Wait.For + row.Wait.Remedy
		if row.Reach == fleet.Asking || r.summarised() && !row.core() || c.said[row.Name] == gist {
			continue
		}
		c.said[row.Name] = gist
		line := row.Name + ": " + row.State()
		if row.Wait.For != "" {
			line += ": " + row.Wait.String()
		}
		c.say(line)
	}
	if r.summarised() && time.Since(c.countedAt) > 5*time.Second {
		if counts := countStates(r.Nodes); counts != c.counts {
			c.counts, c.countedAt = counts, time.Now()
			c.say(counts)
		}
	}
	for _, clone := range r.Denied {
		if who := clone.Name + " at " + clone.Address.String(); c.said[who] != clone.Reason {
			c.said[who] = clone.Reason
			c.say(denial(clone))
		}
	}
	for _, note := range r.Notes {
		if !slices.Contains(c.notes, note) {
			c.say("note: " + note)
		}
	}
	c.notes = r.Notes
	if r.Rollout != nil {
		gist := *r.Rollout
		gist.Wait.Error = ""
		if c.rollout != gist.Summary() {
			c.rollout = gist.Summary()
			c.say(r.Rollout.Summary())
		}
	}
}

func (c *changes) say(line string) {
	fmt.Fprintf(c.w, "%6.1fs %s\n", time.Since(c.start).Seconds(), oneLine(line))
}

func (*changes) Close() {}
