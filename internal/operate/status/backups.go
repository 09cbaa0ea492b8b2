package status

import (
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// Backups says how old the newest scheduled snapshots are.
type Backups struct {
	nodeapi.Backups
	// Uploader is the node that uploads them, if one does.
	Uploader string `json:"uploader,omitempty"`

	now time.Time
}

// backups returns nil until there is a snapshot or a bucket.
func backups(answers fleet.Answers) *Backups {
	var all Backups
	for _, a := range answers.Where(func(a fleet.Answer) bool { return a.Status.Backups != nil }) {
		b := a.Status.Backups
		if b.OnDisk.After(all.OnDisk) {
			all.OnDisk = b.OnDisk
		}
		if all.now = a.Status.Time; b.Uploads {
			all.Uploader, all.Uploads, all.InBucket, all.Error = a.Node.Name, true, b.InBucket, b.Error
		}
	}
	if all.OnDisk.IsZero() && !all.Uploads {
		return nil
	}
	return &all
}

// String returns one line.
func (b Backups) String() string {
	age := func(taken time.Time) string {
		if taken.IsZero() {
			return "none yet"
		}
		return fmt.Sprint(max(0, b.now.Sub(taken)).Round(time.Second), " old")
	}
	line := "newest snapshot on a node: " + age(b.OnDisk)
	if b.Uploads {
		line += "; in the bucket: " + age(b.InBucket)
	}
	if b.Error != "" {
		line += "; " + b.Uploader + " cannot upload: " + oneLine(b.Error)
	}
	return line
}
