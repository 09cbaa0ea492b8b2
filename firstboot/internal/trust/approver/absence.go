package approver

import "time"

// settleTime is the most that clones get to be heard again, once any worker is after none was.
const settleTime = 5 * time.Minute

// sighting is one look at a clone whose pool has forgetAfter.
type sighting struct {
	name        string
	forgetAfter time.Duration
	// silent is true if neither Kubernetes nor this node hears from it.
	silent bool
}

// absences counts only time that this approver has watched, and never reads a stored time: while
// the control plane is away, nobody is gone. The zero value has watched nothing.
type absences struct {
	gone map[string]time.Duration
	// company is for how long some worker has been heard without a break.
	company time.Duration
	// quiet is the time since a clone was last forgotten, by this approver or another.
	quiet time.Duration
}

// advance adds the time since the last look, and returns the clones to forget. heard says whether
// any worker is heard from. If none is, this node may be the one that is cut off, or the last clones
// may really be gone: then only one goes in each period.
func (a *absences) advance(step time.Duration, clones []sighting, heard bool) (forget []string) {
	a.quiet += step
	if a.company += step; !heard {
		a.company = 0
	}
	gone := map[string]time.Duration{}
	for _, clone := range clones {
		if before, known := a.gone[clone.name]; clone.silent && known {
			gone[clone.name] = before + step
		} else if clone.silent {
			gone[clone.name] = 0
		}
		delete(a.gone, clone.name)
	}
	if len(a.gone) > 0 {
		a.quiet = 0
	}
	a.gone = gone
	for _, clone := range clones {
		switch {
		case gone[clone.name] < clone.forgetAfter:
		case heard && a.company >= min(clone.forgetAfter, settleTime):
			forget = append(forget, clone.name)
		case !heard && a.quiet >= clone.forgetAfter:
			return []string{clone.name}
		}
	}
	return forget
}
