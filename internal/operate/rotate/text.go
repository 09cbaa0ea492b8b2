package rotate

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

var headings = map[pki.Phase]string{
	pki.TrustPhase: "every node accepts the new keys beside the old",
	pki.UsePhase:   "the new keys sign and encrypt, and what the old ones made is made again",
	pki.DropPhase:  "the nodes forget the old keys",
}

func heading(phase pki.Phase) string {
	return fmt.Sprintf("Phase %d of %d, %s: %s.", slices.Index(pki.Phases, phase)+1, len(pki.Phases), phase, headings[phase])
}

// ends says what stops working with the old keys of a kind.
var ends = map[pki.KeyKind]string{
	pki.EncryptionKind:     "Every Secret is stored again. Earlier snapshots still open with the old key, so whoever has both can read their Secrets.",
	pki.ServiceAccountKind: "Pods get new tokens. Any token that was copied out of the cluster stops working, and whoever verifies tokens must fetch the new public key.",
	pki.CAKind:             "Every kubeconfig stops working, and so does every other certificate of the Kubernetes, front-proxy and etcd CAs.",
	pki.RootKind:           "Every earlier config, template, credential and copy of " + workspace.SecretsName + " stops working.",
}

// WritePreview says what the rotation does, and what that costs.
func (r *Report) WritePreview(w io.Writer) error {
	lines := []string{fmt.Sprintf("This rotates %s of %s, in three rollouts.", pki.KindsText(r.Kinds), r.Cluster)}
	if r.Resumed {
		lines = []string{fmt.Sprintf("This goes on with the rotation of %s of %s.", pki.KindsText(r.Kinds), r.Cluster)}
	}
	for _, phase := range pki.Phases[slices.Index(pki.Phases, r.Phase):] {
		lines = append(lines, "  "+heading(phase))
	}
	alike := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(r.Restarts)) {
		units := strings.Join(r.Restarts[name], ", ")
		alike[units] = append(alike[units], name)
	}
	for _, units := range slices.Sorted(maps.Keys(alike)) {
		lines = append(lines, fmt.Sprintf("In turns, %s: restarts %s.", list(alike[units]), units))
	}
	for _, kind := range r.Kinds {
		lines = append(lines, ends[kind])
	}
	if to := r.secrets.Recipients; len(to) > 0 {
		lines = append(lines, "The new keys can be read by: "+strings.Join(to, ", "))
	}
	return r.write(w, lines)
}

// Question asks whether to go ahead.
func (r *Report) Question() string {
	if r.Resumed {
		return "Go on?"
	}
	return "Rotate these keys?"
}

// WriteOutcome says how far the rotation has come, and what is left to do.
func (r *Report) WriteOutcome(w io.Writer) error {
	files := workspace.SecretsName + " and " + workspace.LockName
	if !r.Done {
		return r.write(w, []string{fmt.Sprintf("The phase %q is done, and the old keys still work. Commit or back up %s; `rekindle rotate` goes on.", r.Phase, files)})
	}
	lines := []string{fmt.Sprintf("The rotation of %s is done. Commit or back up %s, and run `rekindle generate`.", pki.KindsText(r.Kinds), files)}
	say := func(names []string, format string) {
		if len(names) > 0 {
			lines = append(lines, fmt.Sprintf(format, list(names)))
		}
	}
	if r.has(pki.CAKind) {
		lines = append(lines, "Issue new kubeconfigs with `rekindle kubeconfig`.")
	}
	say(r.Tokens, "These Secrets have new tokens, so replace any copy of the old ones: %s.")
	say(r.OldPods, "These pods may still trust the old CA. They go on working; restart them when you can: %s.")
	say(r.Configs, "Replace the configs of %s wherever machines are reimaged from, and restart `rekindle serve`.")
	say(r.Templates, "Make a new template for the pool %s: a clone of the old one cannot join.")
	if r.has(pki.RootKind) {
		lines = append(lines, "Issue new credentials. Change the passwords that the cluster file names and those in Secrets, which this has not.")
		say(r.LeftOut, "Reimage %s from a new config: nothing else lets a machine that was left out join again.")
	} else {
		say(r.LeftOut, "Left out: %s. Such a machine takes the new keys when it is back or has been reimaged.")
	}
	return r.write(w, lines)
}

// write shows each note once.
func (r *Report) write(w io.Writer, lines []string) error {
	for _, note := range r.Notes[r.shown:] {
		lines = append(lines, "note: "+note)
	}
	r.shown = len(r.Notes)
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

func list(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more, which --json has", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
