package apply

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// mostLabels keeps the names of like nodes from filling the screen.
const mostLabels = 20

// WritePreview writes the diff of each node, once for all the nodes that share it, and the notes.
func (r *Report) WritePreview(w io.Writer) error {
	alike := map[string]int{}
	for _, n := range r.Nodes {
		alike[n.text()]++
	}
	var order []string
	groups := map[string][]NodeChange{}
	for _, n := range r.Nodes {
		text := n.text()
		if alike[text] == 1 {
			text = n.generalise(text)
		}
		if groups[text] == nil {
			order = append(order, text)
		}
		groups[text] = append(groups[text], n)
	}
	var out strings.Builder
	for _, text := range order {
		var labels []string
		for _, n := range groups[text] {
			labels = append(labels, n.label())
		}
		if len(labels) == 1 {
			text = groups[text][0].text()
		} else if len(labels) > mostLabels {
			labels = append(labels[:mostLabels/2], fmt.Sprintf("and %d more, which --json lists", len(labels)-mostLabels/2))
		}
		fmt.Fprintf(&out, "%s: %s\n\n", strings.Join(labels, ", "), text)
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&out, "note: %s\n", note)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

var word = regexp.MustCompile(`\[[0-9a-f:]+\]|[0-9a-f]*(:[0-9a-f]*){2,}|[0-9A-Za-z][-.0-9A-Za-z]*`)

// generalise puts placeholders for the node's own name and addresses.
func (n NodeChange) generalise(text string) string {
	return word.ReplaceAllStringFunc(text, func(w string) string {
		if address, err := netip.ParseAddr(strings.Trim(w, "[]")); err == nil && slices.Contains(n.addresses, address) {
			return "<its address>"
		} else if w == n.Name {
			return "<its name>"
		}
		return w
	})
}

func (n NodeChange) label() string {
	switch {
	case n.Standing == Pool:
		return "pool " + n.Name
	case n.Standing == Away && len(n.Diff) > 0:
		return n.Name + " (away; catches up)"
	}
	return n.Name
}

func (n NodeChange) text() string {
	lines := []string{n.effect()}
	for _, change := range n.Diff {
		lines = append(lines, strings.Split(change.String(), "\n")...)
	}
	return strings.Join(lines, "\n  ")
}

func (n NodeChange) effect() string {
	restarts := "restarts " + strings.Join(n.Restart, ", ")
	switch {
	case n.Standing == New:
		return "has not joined yet, and starts from its config"
	case len(n.Impossible) > 0:
		return "cannot change " + strings.Join(n.Impossible, ", ")
	case len(n.Reimage) > 0:
		return "needs a reimage to change " + strings.Join(n.Reimage, ", ") + ", and takes none of this until then"
	case n.From.Hash == n.To.Hash:
		return "no change"
	case n.unseen:
		return "would change"
	case len(n.Restart) == 0:
		return "restarts nothing"
	case n.Drain:
		return "is drained, and " + restarts
	}
	return restarts
}

// Question asks whether to publish.
func (r *Report) Question() string {
	changing := where(r.Nodes, func(n NodeChange) bool { return n.takesPart() && n.From.Hash != n.To.Hash })
	if len(changing) == 0 {
		return "Publish these plans? No running node changes."
	}
	return fmt.Sprintf("Roll this out to %s?", fleet.Names(changing))
}

// WriteOutcome says how a rollout has ended well, and what is left to do.
func (r *Report) WriteOutcome(w io.Writer) error {
	var out strings.Builder
	if r.Changed {
		fmt.Fprintf(&out, "%s.\nCommit the lock file, and run `rekindle generate` to bring the configs up to date.\n", r.Rollout.Summary())
	} else {
		out.WriteString("There is nothing new to publish.\n")
	}
	for _, p := range r.Rollout.Nodes {
		if p.Phase == nodeapi.PhaseSkipped {
			fmt.Fprintf(&out, "%s was skipped, and catches up by itself.\n", p.Name)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// Unfinished returns an error if some nodes can get their plans only by a reimage, or have yet to be removed.
func (r *Report) Unfinished() error {
	left := where(r.Nodes, func(n NodeChange) bool { return len(n.Reimage) > 0 && n.Standing != Pool })
	// A pool's plan says nothing of the clones that it has now.
	for _, p := range r.Rollout.Nodes {
		if p.Phase == nodeapi.PhaseReimage && !slices.ContainsFunc(r.Nodes, func(n NodeChange) bool { return n.Name == p.Name }) {
			left = append(left, NodeChange{Name: p.Name})
		}
	}
	var todo []string
	if len(left) > 0 {
		todo = append(todo, "reimage "+fleet.Names(left)+" with newly generated configs")
	}
	for _, a := range r.left {
		todo = append(todo, "run `rekindle remove "+a.Node.Name+"`")
	}
	if len(todo) > 0 {
		return errors.New("the cluster is not yet what the cluster file says; to finish, " + strings.Join(todo, ", and "))
	}
	return nil
}

// Differs reports whether anything is left to publish, or a node that answers runs another plan than the cluster file's.
func (r *Report) Differs() bool {
	return r.Changed || r.unknown || r.Unfinished() != nil || slices.ContainsFunc(r.Nodes, func(n NodeChange) bool { return n.Standing == Running && n.From.Hash != n.To.Hash })
}
