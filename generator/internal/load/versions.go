package load

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

var pinForm = regexp.MustCompile(`^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}$`)

func releaseOf(text string) (v plan.Version) {
	_ = v.UnmarshalText([]byte(text)) // it is compiled in, or has the form of a pin
	return v
}

func older(a, b plan.Version) bool {
	return cmp.Or(a.CompareMinor(b), cmp.Compare(a.Patch, b.Patch)) < 0
}

func (l *loader) versions(v *spec.Value, kubernetes spec.Version) spec.Versions {
	usual, _ := profiles.Kubernetes(kubernetes.Minor) // one that has no profile gets the nearest
	// pin returns nothing if the value is wrong. oldest is the first release that takes what Rekindle gives it.
	pin := func(key, oldest, unpinned string) string {
		value := v.Get(key)
		if !given(value) {
			return ""
		}
		if !pinForm.MatchString(value.Text) {
			l.Error(value.Pos, quote(value.Text)+" is not a release of "+key, "write all three numbers, as in "+unpinned)
			return ""
		}
		switch pinned := releaseOf(strings.TrimPrefix(value.Text, "v")); {
		case older(pinned, releaseOf(oldest)):
			l.Error(value.Pos, fmt.Sprintf("%s %s is older than Rekindle supports", key, pinned), "use "+oldest+" or later")
		case pinned.Major > releaseOf(unpinned).Major, key == "etcd" && profiles.LookupOptions(key, pinned.Major, pinned.Minor) == nil:
			l.Error(value.Pos, fmt.Sprintf("this rekindle does not know the settings of %s %d.%d", key, pinned.Major, pinned.Minor), "use a newer rekindle")
		default:
			if kubernetes.Major != 0 && older(pinned, releaseOf(unpinned)) {
				l.Warn(value.Pos, fmt.Sprintf("this holds %s back at %s, and without it the nodes would get %s", key, pinned, unpinned), "remove the key once you no longer need that")
			}
			return pinned.String()
		}
		return ""
	}
	return spec.Versions{
		// Earlier releases of etcd 3.6 refuse to add a member in cases that a repair depends on.
		Etcd: pin("etcd", "3.6.11", usual.Etcd), Containerd: pin("containerd", "2.1.0", usual.Containerd), Runc: pin("runc", "1.1.0", usual.Runc),
		CNIPlugins: pin("cniPlugins", "1.7.1", usual.CNIPlugins), CoreDNS: pin("coredns", "1.11.1", usual.CoreDNS),
	}
}
