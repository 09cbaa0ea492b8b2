package planner

import (
	"encoding/json"
	"fmt"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// sizes remembers the encoded size of each file and manifest, since most are shared by many nodes.
type sizes map[*byte]int

func (s sizes) of(content []byte) int {
	if len(content) == 0 {
		return 0
	}
	if _, known := s[&content[0]]; !known {
		encoded, _ := json.Marshal(plan.Content(content)) // bytes always encode
		s[&content[0]] = len(encoded)
	}
	return s[&content[0]]
}

// checkSize refuses a plan that the cluster could not deliver, at its largest part.
func (n node) checkSize(known sizes, found *spec.Findings) {
	total, largest, at := 0, 0, n.Pos
	add := func(size int, pos spec.Pos) {
		if total += size; size > largest {
			largest, at = size, pos
		}
	}
	text := func(s string) int {
		encoded, _ := json.Marshal(s) // so does text
		return len(encoded)
	}
	for _, f := range n.Files {
		add(known.of(f.Content)+len(f.Path), f.Pos)
	}
	for _, u := range n.Units {
		add(text(u.Content), u.Pos)
	}
	for _, ca := range n.TrustedCAs {
		add(2*len(ca), n.At("trustedCAs")) // for downloads, and as a file
	}
	add(len(n.Containerd.Text), n.At("containerd"))
	if n.Has(spec.ControlPlane) {
		for _, m := range n.cluster.Manifests {
			add(known.of(m.Content), m.Pos)
		}
	}
	if machine, err := n.machine(); err == nil { // generating reports it
		add(len(machine.Butane), n.At("butane"))
		add(len(machine.CloudConfig), n.At("cloudConfig"))
	}
	if total > plan.MaxContent {
		found.Error(at, fmt.Sprintf("with this, one node's files, units and manifests take %.1f MiB in its plan, and the limit is %d MiB", float64(total)/(1<<20), plan.MaxContent>>20),
			"have a unit download large files instead; a file that is not text takes a third more than its size")
	}
}
