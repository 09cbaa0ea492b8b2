package generator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// Severity says whether a finding stops the work.
type Severity string

// The severities.
const (
	Error   = Severity(spec.Error)
	Warning = Severity(spec.Warning)
)

// Finding is one thing that is wrong with a file. It never holds a secret.
type Finding struct {
	File string `json:"file"`
	// Line and Column count from 1. They are zero for a finding about the whole file.
	Line     int      `json:"line"`
	Column   int      `json:"column"`
	Severity Severity `json:"severity"`
	Cause    string   `json:"cause"`
	Remedy   string   `json:"remedy"`
}

// String returns "file:line:column: severity: cause; remedy".
func (f Finding) String() string {
	pos := spec.Pos{File: f.File, Line: f.Line, Column: f.Column}
	return spec.Finding{Pos: pos, Severity: spec.Severity(f.Severity), Cause: f.Cause, Remedy: f.Remedy}.String()
}

// Findings are in the order of the file. As an error, they hold at least one of severity Error.
type Findings []Finding

// HasErrors reports whether any finding is an error.
func (fs Findings) HasErrors() bool {
	return slices.ContainsFunc(fs, func(f Finding) bool { return f.Severity == Error })
}

// Error returns one finding a line.
func (fs Findings) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}

// maxFindings keeps a file that is wrong all over from burying its first mistakes.
const maxFindings = 500

func export(found spec.Findings) Findings {
	found.Sort()
	if len(found) > maxFindings {
		rest := found[maxFindings:]
		last := rest[0]
		last.Cause, last.Remedy = fmt.Sprintf("%d more findings from here on are not shown", len(rest)), "deal with those above and run again"
		if rest.HasErrors() {
			last.Severity = spec.Error
		}
		found = append(found[:maxFindings], last)
	}
	findings := make(Findings, len(found))
	for i, f := range found {
		findings[i] = Finding{File: f.File, Line: f.Line, Column: f.Column, Severity: Severity(f.Severity), Cause: f.Cause, Remedy: f.Remedy}
	}
	return findings
}
