package nodeapi

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/rekindle-k8s/rekindle/pki"
)

// ErrCorruptSnapshot means that a file does not end in the SHA-256 of the rest, as etcd's snapshots do.
var ErrCorruptSnapshot = errors.New("it is cut short or corrupt, or is not an etcd snapshot: its checksum does not match")

// VerifySnapshot checks the checksum at the end of a snapshot file.
func VerifySnapshot(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() <= sha256.Size {
		return ErrCorruptSnapshot
	}
	sum := sha256.New()
	if _, err := io.CopyN(sum, file, info.Size()-sha256.Size); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	trailer, err := io.ReadAll(file)
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	if !bytes.Equal(trailer, sum.Sum(nil)) {
		return ErrCorruptSnapshot
	}
	return nil
}

// RouteSnapshots lists those on an etcd node's disk. RouteSnapshot sends one of them, if the query has its name.
const RouteSnapshots Call[Nothing, []KeptSnapshot] = "GET /v1/snapshots"

// KeptSnapshot is a scheduled one.
type KeptSnapshot struct {
	Name  string    `json:"name"`
	Taken time.Time `json:"taken"`
	// Series is the same for those of one founding or recovery.
	Series string `json:"series"`
	Size   int64  `json:"size"`
}

const snapshotStamp = "20060102T150405Z"

var snapshotName = regexp.MustCompile(`^etcd-(\d{8}T\d{6}Z)-([0-9A-Za-z]{1,8})\.db$`)

// SnapshotSeries returns the series of a lineage's cluster.
func SnapshotSeries(cluster string) string { return cluster[:min(8, len(cluster))] }

// SnapshotName returns the name of a scheduled snapshot. Names sort by time.
func SnapshotName(taken time.Time, series string) string {
	return "etcd-" + taken.UTC().Format(snapshotStamp) + "-" + series + ".db"
}

// ParseSnapshotName is the reverse of SnapshotName.
func ParseSnapshotName(name string) (KeptSnapshot, bool) {
	parts := snapshotName.FindStringSubmatch(name)
	if parts == nil {
		return KeptSnapshot{}, false
	}
	taken, err := time.Parse(snapshotStamp, parts[1])
	return KeptSnapshot{Name: name, Taken: taken, Series: parts[2]}, err == nil
}

// Backups is what an etcd node knows of the scheduled snapshots of the present series.
type Backups struct {
	// OnDisk is when its own newest was taken.
	OnDisk time.Time `json:"onDisk,omitzero"`
	// Uploads is true on the one node that uploads them. InBucket is then when the newest there was taken,
	// and Error says why a later one is missing.
	Uploads  bool      `json:"uploads,omitempty"`
	InBucket time.Time `json:"inBucket,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// Snapshots lists those on the node's disk, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]KeptSnapshot, error) {
	kept, _, err := call(ctx, c, RouteSnapshots, Nothing{})
	return kept, err
}

// KeptSnapshot streams one of those, or without a name a new one.
func (c *Client) KeptSnapshot(ctx context.Context, name string, to io.Writer) error {
	return c.stream(ctx, RouteSnapshot, url.Values{"name": {name}}, func(body io.Reader, _ pki.Identity) error {
		_, err := io.Copy(to, body)
		return err
	})
}
