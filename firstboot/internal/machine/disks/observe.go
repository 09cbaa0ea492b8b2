package disks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/blockdev"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// observe only reads.
func (m *Mounter) observe(ctx context.Context, want plan.Disk, disk blockdev.Disk, mounts mountTable) (s sighting, err error) {
	s = sighting{disk: disk, mountedAt: mounts.of(disk), interrupted: durable.Holds(m.notePath(want), fingerprint(disk))}
	// blkid says the same of a disk that it cannot read as of an empty one, so this comes first.
	if s.untouched, err = untouched(disk, m.machine.Platform == "aws"); err != nil {
		return s, fmt.Errorf("reading %s: %w", disk, err)
	}
	if s.content, err = m.probe(ctx, disk); err != nil {
		return s, err
	}
	names := func(selector plan.DiskSelector) bool {
		found, err := blockdev.Find(m.root, selector)
		return err == nil && found.Name == disk.Name
	}
	if install := m.machine.Install; install != nil && names(*install) {
		s.alsoFor = "the OS"
	}
	for _, other := range m.machine.DataDisks() {
		if other != want && names(other.DiskSelector) {
			s.alsoFor = other.Mount
		}
		if other != want && s.content.label == labelOf(other.Mount) {
			s.madeFor = other.Mount
		}
	}
	if want.Path == "" {
		return s, nil
	}
	all, err := blockdev.List(m.root)
	for _, other := range all {
		// A disk that is not the node's business must not hold it up by being unreadable.
		found, unread := m.probe(ctx, other)
		if other.Name == disk.Name {
			continue
		}
		if found.label == labelOf(want.Mount) {
			s.rival = other.String()
		}
		// Xen's names are given by the host, and do not change.
		family := plan.DiskSelector{Path: "/dev/" + other.Name}.Family()
		taken := mounts.of(other) != "" || len(other.Holders) > 0 || other.ReadOnly || found.kind == "iso9660" ||
			slices.ContainsFunc(m.machine.DataDisks(), func(d plan.Disk) bool { return found.label == labelOf(d.Mount) })
		if family != "" && family != "xvd" && family == want.Family() && !taken {
			if s.twin = other.String(); unread != nil {
				s.twin += fmt.Sprintf(", which cannot be read (%v),", unread)
			}
		}
	}
	return s, err
}

// content is what blkid recognises on a disk.
type content struct{ kind, label, table string }

func (m *Mounter) probe(ctx context.Context, disk blockdev.Disk) (content, error) {
	const nothing, several = 2, 8
	out, err := m.run(ctx, "blkid", "--probe", "--output", "export", disk.Path)
	switch exitCode(err) {
	case nothing:
		return content{}, nil
	case several:
		return content{kind: "the signatures of several file systems"}, nil
	}
	values := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = value
	}
	return content{kind: values["TYPE"], label: values["LABEL"], table: values["PTTYPE"]}, err
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

// untouched reports whether a disk's first and last 4 MiB are as on a new one. Every file system,
// volume manager and RAID keeps more there than the signature that blkid needs. With noise, random
// bytes count as new too: that is what an encrypted EBS volume reads as until it is written.
func untouched(disk blockdev.Disk, noise bool) (bool, error) {
	const block, distinctInNoise = 4096, 250
	file, err := os.Open(disk.Path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	end := make([]byte, min(4<<20, disk.Size))
	for _, offset := range []int64{0, disk.Size - int64(len(end))} {
		if _, err := file.ReadAt(end, offset); err != nil {
			return false, err
		}
		for chunk := range slices.Chunk(end, block) {
			var seen [256]bool
			distinct := 0
			for _, b := range chunk {
				if !seen[b] {
					seen[b], distinct = true, distinct+1
				}
			}
			erased := distinct == 1 && (seen[0] || seen[0xff])
			if !erased && (!noise || distinct < distinctInNoise) {
				return false, nil
			}
		}
	}
	return true, nil
}
