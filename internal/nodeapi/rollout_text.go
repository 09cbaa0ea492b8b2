package nodeapi

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// OneLine keeps a node's text from breaking a table or commanding the terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

// Origin says who published the rollout, and when.
func (r Rollout) Origin() string {
	return OneLine(fmt.Sprintf("published by %s at %s", cmp.Or(r.By, "an operator"), r.Published.UTC().Format(time.RFC3339)))
}

// Summary says in one line how far the rollout is, and what holds it up.
func (r Rollout) Summary() string {
	if r.State == RolloutStopped {
		return fmt.Sprintf("rollout %d has stopped: %s", r.ID, r.Failure.Account())
	}
	line := fmt.Sprintf("rollout %d is %s", r.ID, r.State)
	current := 0
	for _, p := range r.Nodes {
		if p.Phase == PhaseCurrent {
			current++
		}
	}
	if len(r.Nodes) > 0 {
		line += fmt.Sprintf(", with %d of %d nodes on their new plan", current, len(r.Nodes))
	}
	if r.Wait.For != "" && r.State != RolloutDone {
		line += ", " + r.Wait.String()
	}
	return OneLine(line)
}

// Account says who failed, where that has left it, and the component's own error.
func (f Failure) Account() string {
	cause := f.Error
	if f.Unit != "" && !strings.Contains(cause, f.Unit) {
		cause = f.Unit + ": " + cause
	}
	switch {
	case f.Node == "":
		return OneLine(cause)
	case f.Kept:
		return OneLine(fmt.Sprintf("%s failed on plan %d and cannot go back, since etcd has converted its data: %s", f.Node, f.Plan.Serial, cause))
	}
	return OneLine(fmt.Sprintf("%s rolled back from plan %d: %s", f.Node, f.Plan.Serial, cause))
}

// Account says where the node stands, and what it waits for.
func (p Progress) Account() string {
	text := string(p.Phase)
	switch p.Phase {
	case PhaseWaiting:
		text = "ready for its turn"
	case PhaseTrying:
		text = "trying its new plan"
	case PhaseApplying:
		text = "applying its manifests"
	case PhaseCurrent:
		text = fmt.Sprintf("runs plan %d", p.Serial)
	case PhaseReimage:
		text = "needs a reimage"
	}
	if p.Wait.For != "" {
		text += ", " + p.Wait.String()
	}
	return OneLine(text)
}
