package workspace

import (
	"fmt"
	"slices"
	"strings"
)

// CheckRecipients returns an error unless the secrets file opens for just those whom the cluster file lists.
func (w *Workspace) CheckRecipients() error {
	if cause := mismatch(w.encrypted, w.Secrets.Recipients, w.Cluster.Recipients()); cause != "" {
		return fmt.Errorf("%s %s; list under secrets.recipients whom it is for, and run `rekindle init --encrypt`", w.path(SecretsName), cause)
	}
	return nil
}

func mismatch(encrypted bool, recorded, listed []string) string {
	without := func(all, some []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(all), func(key string) bool { return slices.Contains(some, key) }), ", ")
	}
	switch dropped, added := without(recorded, listed), without(listed, recorded); {
	case !encrypted && len(listed) > 0:
		return "is not encrypted, though the cluster file lists recipients"
	case !encrypted:
	case dropped != "":
		return "still opens for " + dropped + ", which the cluster file no longer lists"
	case len(recorded) == 0 && added != "":
		return "does not record for whom it was encrypted, so it may open for others than the cluster file lists"
	case added != "":
		return "does not open for " + added
	}
	return ""
}
