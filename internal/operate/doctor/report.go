// Package doctor finds out why a cluster is not well. Gather collects evidence from the nodes, and
// Diagnose, a pure function, turns it into causes with their consequences and remedies.
package doctor

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
)

// Format is the version of Report as JSON. Fields and kinds may be added without raising it.
const Format = 1

// Report is a diagnosis.
type Report struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	// Healthy is true if there are at most warnings.
	Healthy bool `json:"healthy"`
	// Causes has the most fundamental first, and the warnings last.
	Causes []Cause  `json:"causes"`
	Etcd   []Member `json:"etcd"`
	// Unchecked says what could not be looked at.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Kind is a class of cause.
type Kind string

// The kinds.
const (
	KindOff          Kind = "off"
	KindOtherCluster Kind = "other-cluster"
	KindOtherNode    Kind = "other-node"
	KindFirstboot    Kind = "firstboot"
	KindRemoved      Kind = "removed"
	KindAddress      Kind = "address"
	KindCutOff       Kind = "cut-off"
	KindPort         Kind = "port"
	KindMTU          Kind = "mtu"
	KindClock        Kind = "clock"
	KindDisk         Kind = "disk"
	KindSlowDisk     Kind = "slow-disk"
	KindDownload     Kind = "download"
	KindCertificate  Kind = "certificate"
	KindUnit         Kind = "unit"
	KindEtcd         Kind = "etcd"
	KindAlarm        Kind = "etcd-alarm"
	KindQuota        Kind = "etcd-quota"
	KindWebhook      Kind = "webhook"
	KindCSR          Kind = "csr"
	KindKubelet      Kind = "kubelet-path"
	KindRollout      Kind = "rollout"
	KindMachineID    Kind = "machine-id"
	KindTraffic      Kind = "traffic"
	KindPolicy       Kind = "network-policy"
	KindVersion      Kind = "version"
	KindEndpoint     Kind = "endpoint"
	KindNode         Kind = "node"
	KindBackup       Kind = "backup"
	KindPlan         Kind = "plan"
	KindCredential   Kind = "credential"
	KindKeys         Kind = "keys"
	// KindWait and KindNotice are a node's own wait and warning, where nothing else explains them.
	KindWait   Kind = "wait"
	KindNotice Kind = "notice"
)

// Cause is something to put right.
type Cause struct {
	Kind Kind `json:"kind"`
	// Warning is true if nothing is held up yet.
	Warning bool `json:"warning"`
	// Underway is true of what only needs time: a download, a package or a copy of etcd's data that has not failed.
	Underway bool `json:"underway,omitempty"`
	// Nodes is empty for a cause that lies in no node.
	Nodes        []string      `json:"nodes"`
	Text         string        `json:"text"`
	Remedy       string        `json:"remedy"`
	Consequences []Consequence `json:"consequences,omitempty"`
}

// Consequence is something that should end with its cause.
type Consequence struct {
	Nodes []string `json:"nodes"`
	Text  string   `json:"text"`
}

// Member is the state of one etcd node.
type Member struct {
	Node string `json:"node"`
	// Role is empty if the node does not answer.
	Role        status.EtcdRole   `json:"role,omitempty"`
	Revision    int64             `json:"revision,omitempty"`
	Space       nodeapi.EtcdSpace `json:"space,omitzero"`
	SyncSeconds float64           `json:"syncSeconds,omitempty"`
	Error       string            `json:"error,omitempty"`
}

// These keep the causes in a large cluster, and what follows from one, from filling the screen.
const (
	shownOfAKind      = 10
	shownConsequences = 6
)

// WriteText writes the causes, and then the etcd members.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	faults, underway := 0, 0
	shown, left := map[Kind]int{}, 0
	for _, cause := range r.Causes {
		label := "warning"
		if cause.Underway {
			underway++
			label = "in progress"
		} else if !cause.Warning {
			faults++
			label = fmt.Sprint("fault ", faults)
		}
		if shown[cause.Kind]++; shown[cause.Kind] > shownOfAKind {
			left++
			continue
		}
		fmt.Fprintf(&text, "%s: %s\n", label, about(cause.Nodes, cause.Text))
		for i, effect := range cause.Consequences {
			if i == shownConsequences {
				fmt.Fprintf(&text, "  so: %d more, which --json lists\n", len(cause.Consequences)-i)
				break
			}
			fmt.Fprintf(&text, "  so: %s\n", about(effect.Nodes, effect.Text))
		}
		fmt.Fprintf(&text, "  remedy: %s\n\n", oneLine(cause.Remedy))
	}
	if left > 0 {
		fmt.Fprintf(&text, "and %d more of these kinds, which --json lists\n\n", left)
	}
	r.writeMembers(&text)
	for _, what := range r.Unchecked {
		fmt.Fprintf(&text, "not checked: %s\n", oneLine(what))
	}
	text.WriteString(r.Cluster + ": ")
	if underway > 0 {
		fmt.Fprintf(&text, "not ready yet, with %d in progress; ", underway)
	}
	fmt.Fprintf(&text, "%s, %s\n", count(faults, "fault"), count(len(r.Causes)-faults-underway, "warning"))
	_, err := io.WriteString(w, text.String())
	return err
}

func (r Report) writeMembers(text *strings.Builder) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ETCD\tROLE\tDATABASE\tSYNC\tERROR")
	for _, m := range r.Etcd {
		database, sync := "-", "-"
		if m.Space.Quota > 0 {
			database = size(m.Space.Size) + " of " + size(m.Space.Quota)
		}
		if m.SyncSeconds > 0 {
			sync = millis(time.Duration(m.SyncSeconds * float64(time.Second)))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", m.Node, cmp.Or(m.Role, "-"), database, sync, cmp.Or(oneLine(m.Error), "-"))
	}
	_ = table.Flush() // a strings.Builder does not fail
	text.WriteString("\n")
}

func about(nodes []string, text string) string {
	if len(nodes) == 0 {
		return oneLine(text)
	}
	return list(nodes) + ": " + oneLine(text)
}

type word string

func (w word) String() string { return string(w) }

func list(names []string) string {
	words := make([]word, len(names))
	for i, name := range names {
		words[i] = word(name)
	}
	return fleet.Names(words)
}

func count(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func size[T int64 | uint64](bytes T) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	if bytes < 1<<20 {
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// oneLine keeps a node's text from breaking the layout or commanding the terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}
