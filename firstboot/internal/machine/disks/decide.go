package disks

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	ext4 = "ext4"
	xfs  = "xfs"

	nameAnother = "correct the node's disks in the cluster file and reimage it"
)

// refusal is a reason to leave a disk alone.
type refusal struct{ cause, remedy string }

func (r *refusal) Error() string { return r.cause }

func refuse(remedy, format string, args ...any) error {
	return &refusal{cause: fmt.Sprintf(format, args...), remedy: remedy}
}

// labelOf returns the label of the file system that is made for a mount point. It has room for 16 bytes.
func labelOf(mount string) string {
	if mount == plan.EtcdDir {
		return "rekindle-etcd"
	}
	sum := sha256.Sum256([]byte(mount))
	return "rekindle-" + hex.EncodeToString(sum[:4])[:7]
}

// sighting is all that is known about a declared disk that is not in its place.
type sighting struct {
	disk    blockdev.Disk
	content content
	// mountedAt is where the disk or one of its partitions is mounted instead.
	mountedAt string
	// alsoFor is what else the node declares this disk for.
	alsoFor string
	// madeFor is another of the node's mount points, whose label the disk has.
	madeFor string
	// rival is another disk that has this mount point's label. It is looked for only if the
	// selector is a path, which can come to name another disk.
	rival string
	// twin is another disk that could have had the declared name, and is not known to be for something else.
	twin string
	// untouched is true if both ends of the disk are as on a new one.
	untouched bool
	// interrupted is true if this machine began to format the disk and did not finish.
	interrupted bool
}

// decide says whether to format a disk before it is mounted, or refuses it. The first row that fits wins.
func decide(want plan.Disk, s sighting) (format bool, err error) {
	wipe := "if nothing on it is needed, erase it with `blkdiscard --force --zeroout /dev/" + s.disk.Name + "`; otherwise " + nameAnother
	switch {
	case s.mountedAt != "":
		return false, refuse(nameAnother, "%s is in use at %s", s.disk, s.mountedAt)
	case len(s.disk.Holders) > 0:
		return false, refuse(nameAnother, "%s is part of %s", s.disk, strings.Join(s.disk.Holders, " and "))
	case s.alsoFor != "":
		return false, refuse(nameAnother, "%s is also the disk for %s", s.disk, s.alsoFor)
	case s.disk.ReadOnly:
		return false, refuse("attach it for writing", "%s is read-only", s.disk)
	case len(s.disk.Partitions) > 0 || s.content.table != "":
		return false, refuse(wipe, "%s has a partition table", s.disk)
	case s.madeFor != "":
		return false, refuse(nameAnother, "%s holds the data of %s", s.disk, s.madeFor)
	case s.rival != "" && s.content.label != labelOf(want.Mount):
		return false, refuse("name the disk by its serial or WWN, or detach the old one", "%s is now %s, and the data is on %s", want.Path, s.disk, s.rival)
	case s.content.kind == ext4 || s.content.kind == xfs:
		return false, nil
	case s.content.kind != "":
		return false, refuse(wipe, "%s holds %s, and only ext4 and XFS are mounted", s.disk, s.content.kind)
	case s.twin != "" && s.untouched:
		return false, refuse("name the disk by its serial, its WWN or a path in /dev/disk, and reimage the node",
			"%s is ambiguous, since %s and %s can swap names between boots", want.Path, s.disk, s.twin)
	case s.untouched || s.interrupted:
		return true, nil
	}
	return false, refuse(wipe, "%s is not empty, and may hold a damaged file system", s.disk)
}
