package units

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// journalLines reaches past the stack dump of a Go program that died.
	journalLines = 3000
	journalEvery = 2 * time.Second
	maxLine      = 500
)

// Failure is what a unit's program said as it died.
type Failure struct{ First, Latest string }

func (f Failure) String() string {
	switch {
	case f.First == "":
		return "it exited"
	case digits.ReplaceAllString(f.First, "") == digits.ReplaceAllString(f.Latest, ""):
		return f.First
	}
	return f.First + " (and most recently: " + f.Latest + ")"
}

type failure struct {
	Failure
	read time.Time
}

// Failure returns the first and the latest error of a unit that has crashed. Later crashes often
// only follow from the first.
func (m *Manager) Failure(ctx context.Context, unit string) Failure {
	m.mu.Lock()
	if m.failures == nil {
		m.failures = map[string]*failure{}
	}
	if m.failures[unit] == nil {
		m.failures[unit] = &failure{}
	}
	known := m.failures[unit]
	if time.Since(known.read) < journalEvery {
		defer m.mu.Unlock()
		return known.Failure
	}
	known.read = time.Now()
	m.mu.Unlock()

	journal, err := m.readJournal(ctx, unit, journalLines)
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := lastWords(unit, journal); err == nil && last != "" {
		known.Latest = last
		if known.First == "" {
			known.First = last
		}
	}
	return known.Failure
}

// Forget drops a unit's errors, once it is healthy or was stopped.
func (m *Manager) Forget(unit string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.failures, unit)
}

var (
	digits     = regexp.MustCompile(`[0-9]+`)
	klogPrefix = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] `)
	fatalLine  = regexp.MustCompile(`^(F\d{4} |panic: |fatal error: |Error: |flag provided but not defined|invalid value )|"level":"(fatal|panic)"|level=fatal|"command failed"|"msg":"server error"|: Failed (at step|to load environment)`)
	errorLine  = regexp.MustCompile(`^E\d{4} |"level":"error"|level=error|^containerd: `)
)

// lastWords picks, from the last run that has ended, the line that best says why it did.
func lastWords(unit, journal string) string {
	var run, ended []string
	for line := range strings.Lines(journal) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, unit+": Scheduled restart"), strings.HasPrefix(line, unit+": Consumed"), line == "":
		case strings.HasPrefix(line, unit+": Main process exited"), strings.HasPrefix(line, unit+": Deactivated successfully"):
			ended, run = slices.Concat(run, []string{line}), nil
		case strings.HasPrefix(line, unit+": Failed with result"):
			if run != nil {
				ended, run = slices.Concat(run, []string{line}), nil
			}
		default:
			run = append(run, line)
		}
	}
	if ended == nil {
		return ""
	}
	if i := slices.IndexFunc(ended, fatalLine.MatchString); i >= 0 {
		return tidy(ended[i])
	}
	exit := strings.TrimPrefix(ended[len(ended)-1], unit+": ")
	if strings.Contains(exit, "code=killed") || len(ended) == 1 {
		return exit
	}
	for _, line := range slices.Backward(ended[max(0, len(ended)-10):]) {
		if errorLine.MatchString(line) {
			return tidy(line)
		}
	}
	return tidy(ended[len(ended)-2]) + " (" + exit + ")"
}

// tidy drops what klog and zap put around a message.
func tidy(line string) string {
	var zap struct{ Msg, Error string }
	if json.Unmarshal([]byte(line), &zap) == nil && zap.Msg != "" {
		line = strings.TrimSuffix(zap.Msg+": "+zap.Error, ": ")
	}
	line = klogPrefix.ReplaceAllString(line, "")
	if quoted, failed := strings.CutPrefix(line, `"command failed" err=`); failed {
		if cause, err := strconv.Unquote(quoted); err == nil {
			line = strings.Join(strings.Fields(cause), " ")
		}
	}
	if len(line) > maxLine {
		line = strings.ToValidUTF8(line[:maxLine], "") + "..."
	}
	return line
}

// LastError returns the latest error that a running unit has logged, or nil.
func (m *Manager) LastError(ctx context.Context, unit string) error {
	return m.LastErrorAbout(ctx, unit, "")
}

// LastErrorAbout is LastError among the lines that hold a text.
func (m *Manager) LastErrorAbout(ctx context.Context, unit, text string) error {
	for _, line := range slices.Backward(m.tail(ctx, unit)) {
		if errorLine.MatchString(line) && strings.Contains(line, text) {
			return errors.New(tidy(line))
		}
	}
	return nil
}

type tail struct {
	lines []string
	read  time.Time
}

// tail returns a unit's last lines. A wait asks ten times a second, so they may be a little old.
func (m *Manager) tail(ctx context.Context, unit string) []string {
	stored, _ := m.tails.Load(unit)
	last, _ := stored.(tail)
	if time.Since(last.read) >= journalEvery {
		journal, _ := m.readJournal(ctx, unit, 200) // without it, the wait just says less
		last = tail{strings.Split(journal, "\n"), time.Now()}
		m.tails.Store(unit, last)
	}
	return last.lines
}

func (m *Manager) readJournal(ctx context.Context, unit string, lines int) (string, error) {
	journal, err := exec.CommandContext(ctx, "journalctl", "--boot", "--output=cat", "--no-pager", "--lines="+strconv.Itoa(lines), "--unit="+unit).Output()
	return m.redactor.Replace(string(journal)), err
}
