package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// Pos is a place in a file. Line and Column count from 1, and are zero when there is none.
type Pos struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// String returns file:line:column, or the file alone.
func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Severity says whether a finding stops the work.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing that is wrong with a cluster file. Cause and Remedy start in lower case and
// have no full stop, since they are printed as one sentence.
type Finding struct {
	Pos
	Severity Severity `json:"severity"`
	Cause    string   `json:"cause"`
	Remedy   string   `json:"remedy"`
}

// String returns the finding in the form that editors and CI systems recognise.
func (f Finding) String() string {
	return fmt.Sprintf("%s: %s: %s; %s", f.Pos, f.Severity, f.Cause, f.Remedy)
}

// Findings gathers findings. The zero value is ready to use.
type Findings []Finding

// Error adds an error.
func (fs *Findings) Error(pos Pos, cause, remedy string) {
	*fs = append(*fs, Finding{Pos: pos, Severity: Error, Cause: cause, Remedy: remedy})
}

// Warn adds a warning.
func (fs *Findings) Warn(pos Pos, cause, remedy string) {
	*fs = append(*fs, Finding{Pos: pos, Severity: Warning, Cause: cause, Remedy: remedy})
}

// HasErrors reports whether any finding is an error.
func (fs *Findings) HasErrors() bool {
	return slices.ContainsFunc(*fs, func(f Finding) bool { return f.Severity == Error })
}

// Sort puts the findings in the order of the file and drops repeats. A mistake in the defaults is
// found once per node; leave the node's name out of the cause, and it is reported once.
func (fs *Findings) Sort() {
	slices.SortFunc(*fs, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Remedy, b.Remedy),
		)
	})
	*fs = slices.Compact(*fs)
}
