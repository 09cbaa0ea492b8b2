package osinstall

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	sectorSize = 512
	mib        = 1 << 20
	// headSize is the start of an image, which holds its boot sector and its partition table.
	headSize = mib
)

var (
	errNoTable = errors.New("the image is not a disk with a GPT; it must be qcow2, raw or gzipped raw")
	errDamaged = errors.New("the image's partition table is damaged")
)

// linuxData is the partition type 0FC63DAF-8483-4772-8E79-3D69D8477DE4, as it is stored.
var linuxData = [16]byte{0xaf, 0x3d, 0xc6, 0x0f, 0x83, 0x84, 0x72, 0x47, 0x8e, 0x79, 0x3d, 0x69, 0xd8, 0x47, 0x7d, 0xe4}

// gptHeader and gptEntry are laid out as in chapter 5 of the UEFI specification.
type gptHeader struct {
	Signature               [8]byte
	Revision, Size, CRC, _  uint32
	Here, Other             int64
	FirstUsable, LastUsable int64
	DiskGUID                [16]byte
	EntriesAt               int64
	Entries, EntrySize      uint32
	EntriesCRC              uint32
}

type gptEntry struct {
	Type, GUID  [16]byte
	First, Last int64
	Attributes  uint64
	Name        [36]uint16
}

// sector returns the header with its checksum.
func (h gptHeader) sector() []byte {
	out := make([]byte, sectorSize)
	h.CRC = 0
	_, _ = binary.Encode(out, binary.LittleEndian, h) // it fits
	h.CRC = crc32.ChecksumIEEE(out[:h.Size])
	_, _ = binary.Encode(out, binary.LittleEndian, h)
	return out
}

// readTable reads the GPT in the first headSize bytes of a disk whose sectors have the given size.
func readTable(head []byte, sector int64) (h gptHeader, entries []gptEntry, err error) {
	if _, err := binary.Decode(head[sector:], binary.LittleEndian, &h); err != nil || string(h.Signature[:]) != "EFI PART" {
		return h, nil, errNoTable
	}
	size := int64(h.Entries) * int64(binary.Size(gptEntry{}))
	if int(h.Size) != binary.Size(h) || int(h.EntrySize) != binary.Size(gptEntry{}) || h.EntriesAt < 2 || h.EntriesAt > (headSize-size)/sector {
		return h, nil, errDamaged
	}
	table := head[h.EntriesAt*sector:][:size]
	if !bytes.HasPrefix(head[sector:], h.sector()[:h.Size]) || crc32.ChecksumIEEE(table) != h.EntriesCRC {
		return h, nil, errDamaged
	}
	entries = make([]gptEntry, h.Entries)
	if _, err := binary.Decode(table, binary.LittleEndian, entries); err != nil {
		return h, nil, errDamaged
	}
	return h, entries, nil
}

// A layout says what goes where on the disk, in bytes.
type layout struct {
	// head replaces the image's, and tail, the second copy of the table, ends the disk.
	head, tail []byte
	// imageEnd is the end of the image's last partition.
	imageEnd int64
	seedAt   int64
	diskSize int64
}

// layOut fits an image's table to a disk, and adds the seed as a partition at the disk's far end.
// The image's last partition, its root, can then grow over all that lies between.
func layOut(head []byte, diskSize, seedSize int64) (layout, error) {
	l := layout{head: slices.Clone(head), diskSize: diskSize}
	h, entries, err := readTable(head, sectorSize)
	if err != nil {
		return l, err
	}
	tableSize := int64(binary.Size(entries))
	table := l.head[h.EntriesAt*sectorSize:][:tableSize]
	unused := func(e gptEntry) bool { return e.Type == [16]byte{} }
	for _, e := range entries {
		if !unused(e) {
			if e.Last < e.First || e.Last > 1<<48 {
				return l, errDamaged
			}
			l.imageEnd = max(l.imageEnd, (e.Last+1)*sectorSize, headSize)
		}
	}
	free := slices.IndexFunc(entries, unused)
	if l.imageEnd == 0 || free < 0 {
		return l, errors.New("the image's partition table is empty or full")
	}

	// The last whole MiB and what follows it are left to the table.
	seedEnd := diskSize/mib*mib - mib
	l.seedAt = seedEnd - roundUp(seedSize, mib)
	if l.seedAt < l.imageEnd {
		return l, fmt.Errorf("the disk has %d MiB, and the image and the seed need %d; choose a larger one",
			diskSize/mib, (roundUp(l.imageEnd, mib)+roundUp(seedSize, mib)+mib)/mib)
	}
	seed := gptEntry{Type: linuxData, First: l.seedAt / sectorSize, Last: seedEnd/sectorSize - 1}
	rand.Read(seed.GUID[:])
	seed.GUID[7], seed.GUID[8] = seed.GUID[7]&0x0f|0x40, seed.GUID[8]&0x3f|0x80 // version 4
	for i, letter := range plan.SeedLabel {
		seed.Name[i] = uint16(letter)
	}
	entries[free] = seed
	if _, err := binary.Encode(table, binary.LittleEndian, entries); err != nil {
		return l, err
	}

	last := diskSize/sectorSize - 1
	l.tail = make([]byte, roundUp(tableSize, sectorSize))
	secondTableAt := last - int64(len(l.tail))/sectorSize
	h.Other, h.LastUsable, h.EntriesCRC = last, secondTableAt-1, crc32.ChecksumIEEE(table)
	copy(l.head[sectorSize:], h.sector())
	h.Here, h.Other, h.EntriesAt = last, 1, secondTableAt
	copy(l.tail, table)
	l.tail = append(l.tail, h.sector()...)

	// The boot sector's one protective partition must cover the disk too.
	if first := l.head[446:]; first[4] == 0xee && first[16+4] == 0 {
		binary.LittleEndian.PutUint32(first[12:], uint32(min(last, 1<<32-1)))
	}
	return l, nil
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
