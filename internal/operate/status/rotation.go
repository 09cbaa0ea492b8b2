package status

import (
	"fmt"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Rotation is one that is not done.
type Rotation struct {
	Kinds []pki.KeyKind `json:"kinds"`
	Phase pki.Phase     `json:"phase"`
}

// RotationRemedy follows what is said of a Rotation.
const RotationRemedy = "`rekindle rotate` goes on with it, unless that is running"

func (r Rotation) String() string {
	return fmt.Sprintf("the rotation of %s is at the phase %q", pki.KindsText(r.Kinds), r.Phase)
}

// Keys says how a node's keys differ from the cluster's.
type Keys string

// The differences.
const (
	// RetiredKeys were dropped by a rotation that the node has missed.
	RetiredKeys Keys = "retired"
	// LaterKeys are from a rotation that this computer's files do not know.
	LaterKeys Keys = "later"
)

// KeysTrouble returns what to say of the node's keys, if anything.
func (r Report) KeysTrouble(row Row) (text, remedy string) {
	switch {
	case row.Keys == LaterKeys:
		return "it has later keys than the files on this computer", "get the secrets file and the lock file that `rekindle rotate` last wrote"
	case row.Keys == RetiredKeys && r.refounded:
		return "it runs on keys that were retired", plan.RetiredKeysRemedy
	case row.Keys == RetiredKeys:
		return "it runs on keys that were retired", "run `rekindle apply`, or reimage it from a newly generated config"
	}
	return "", ""
}

// addKeys goes by the files, and by the nodes where those are further on.
func (r *Report) addKeys(files pki.Rotation, answers fleet.Answers) {
	latest, current := files, false
	for i, a := range answers {
		p := a.Status.Plan
		switch keys := p.Versions.Keys; {
		case !a.Answered() || p.Why == "" || a.Removed():
			continue
		case keys.Step > files.Step:
			if r.Nodes[i].Keys = LaterKeys; keys.Step > latest.Step {
				latest = pki.Rotation{Stage: keys, Done: keys.Phase() == pki.DropPhase}
			}
		case keys.Step+1 < files.Step, keys.Step < files.Step && files.Done:
			r.Nodes[i].Keys = RetiredKeys
		}
		if p.Versions.Keys == latest.Stage && latest.Kinds == nil {
			latest.Kinds = p.Rotated
		}
		current = current || r.Nodes[i].Keys != RetiredKeys && a.Status.Has(pki.ControlPlane)
	}
	if r.refounded = !current; latest.Underway() {
		r.Rotation = &Rotation{Kinds: latest.Kinds, Phase: latest.Phase()}
	}
}
