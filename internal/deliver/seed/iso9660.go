package seed

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// This file lays out an ISO 9660 volume (ECMA-119) with Rock Ridge names. The libraries for that
// copy every file to a scratch folder and stamp the result with the time, and a seed needs neither.

const (
	sector = 2048
	// alignment lets a file system with reflinks share an artifact's blocks among all seeds.
	alignment = 4096
	// maxExtent is the most that one directory record can describe.
	maxExtent = 1<<32 - alignment

	descriptorSector = 16
	pathTableSector  = 18 // little-endian; the big-endian one follows. The few folders fit one sector.
	firstDirSector   = 20

	flagDirectory   = 0x02
	flagMoreExtents = 0x80
)

// entry is a file or, if it has children, a folder.
type entry struct {
	name     string
	children []*entry
	// A file has content, or is a copy of the file at source.
	content []byte
	source  string

	size, offset int64
	parent       *entry
}

func (e *entry) isDir() bool { return e.children != nil }

// shortName is for readers without Rock Ridge.
func (e *entry) shortName() string {
	name := strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(e.name))
	name = name[:min(len(name), 28)]
	if e.isDir() {
		return name
	}
	return name + ".;1"
}

// layOut gives every entry its place. It returns all that comes before the first copied file, the
// copied files in order, and the volume's size.
func layOut(label string, root *entry) (head []byte, copied []*entry, size int64) {
	root.parent = root
	dirs, inline := []*entry{root}, []*entry(nil)
	for i := 0; i < len(dirs); i++ { // breadth first, as the path table wants
		slices.SortStableFunc(dirs[i].children, func(a, b *entry) int { return strings.Compare(a.shortName(), b.shortName()) })
		for _, e := range dirs[i].children {
			switch e.parent = dirs[i]; {
			case e.isDir():
				dirs = append(dirs, e)
			case e.source == "":
				inline = append(inline, e)
			default:
				copied = append(copied, e)
			}
		}
	}
	for _, dir := range dirs {
		dir.size = int64(len(dir.directory())) // the length does not depend on the places
	}
	size = firstDirSector * sector
	for _, e := range slices.Concat(dirs, inline) {
		e.offset, size = size, roundUp(size+e.size, sector)
	}
	size = roundUp(size, alignment)
	head = make([]byte, size)
	for _, e := range copied {
		e.offset, size = size, roundUp(size+e.size, alignment)
	}

	little, big := pathTable(dirs, binary.LittleEndian), pathTable(dirs, binary.BigEndian)
	copy(head[descriptorSector*sector:], primaryDescriptor(label, root, size, len(little)))
	copy(head[(descriptorSector+1)*sector:], "\xffCD001\x01")
	copy(head[pathTableSector*sector:], little)
	copy(head[(pathTableSector+1)*sector:], big)
	for _, dir := range dirs {
		copy(head[dir.offset:], dir.directory())
	}
	for _, e := range inline {
		copy(head[e.offset:], e.content)
	}
	return head, copied, size
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

func both16(n uint16) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, n), n)
}

func both32(n int64) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}

func primaryDescriptor(label string, root *entry, size int64, pathTableSize int) []byte {
	const date, noDate = "2000010100000000\x00", "0000000000000000\x00"
	d := make([]byte, sector)
	copy(d, "\x01CD001\x01")
	copy(d[8:72], bytes.Repeat([]byte{' '}, 64)) // the system's and the volume's names
	copy(d[40:72], label)
	copy(d[80:], both32(size/sector))
	copy(d[120:], slices.Concat(both16(1), both16(1), both16(sector), both32(int64(pathTableSize))))
	binary.LittleEndian.PutUint32(d[140:], pathTableSector)
	binary.BigEndian.PutUint32(d[148:], pathTableSector+1)
	copy(d[156:], record("\x00", root.offset, root.size, flagDirectory, nil))
	copy(d[190:813], bytes.Repeat([]byte{' '}, 623)) // publisher, application and the like
	copy(d[813:], date+date+noDate+noDate+"\x01")
	return d
}

func pathTable(dirs []*entry, order binary.AppendByteOrder) []byte {
	var table []byte
	for i, dir := range dirs {
		name := dir.shortName()
		if i == 0 {
			name = "\x00"
		}
		table = order.AppendUint32(append(table, byte(len(name)), 0), uint32(dir.offset/sector))
		table = order.AppendUint16(table, uint16(slices.Index(dirs, dir.parent)+1))
		table = even(append(table, name...))
	}
	return table
}

func even(b []byte) []byte { return append(b, make([]byte, len(b)%2)...) }

// directory returns a folder's records, none of which may cross a sector's end.
func (e *entry) directory() []byte {
	self := e.attributes()
	if e.parent == e {
		// These two announce Rock Ridge.
		self = slices.Concat(field("SP", []byte{0xbe, 0xef, 0}), self, field("ER", []byte("\x0a\x00\x00\x01RRIP_1991A")))
	}
	records := [][]byte{
		record("\x00", e.offset, e.size, flagDirectory, self),
		record("\x01", e.parent.offset, e.parent.size, flagDirectory, e.parent.attributes()),
	}
	for _, child := range e.children {
		fields := append(child.attributes(), field("NM", []byte("\x00"+child.name))...)
		offset, left, flags := child.offset, child.size, byte(0)
		for ; left > maxExtent; offset, left = offset+maxExtent, left-maxExtent {
			records = append(records, record(child.shortName(), offset, maxExtent, flagMoreExtents, fields))
		}
		if child.isDir() {
			flags = flagDirectory
		}
		records = append(records, record(child.shortName(), offset, left, flags, fields))
	}
	var all []byte
	for _, r := range records {
		if room := sector - len(all)%sector; len(r) > room {
			all = append(all, make([]byte, room)...)
		}
		all = append(all, r...)
	}
	return append(all, make([]byte, (sector-len(all)%sector)%sector)...)
}

// attributes make an entry root's alone.
func (e *entry) attributes() []byte {
	mode, links := int64(0o100600), int64(1)
	if e.isDir() {
		mode, links = 0o40700, 2
		for _, child := range e.children {
			if child.isDir() {
				links++
			}
		}
	}
	return field("PX", slices.Concat(both32(mode), both32(links), both32(0), both32(0)))
}

func field(signature string, data []byte) []byte {
	return slices.Concat([]byte(signature), []byte{byte(len(data) + 4), 1}, data)
}

func record(name string, offset, size int64, flags byte, fields []byte) []byte {
	newYear2000 := []byte{100, 1, 1, 0, 0, 0, 0}
	r := slices.Concat([]byte{0, 0}, both32(offset/sector), both32(size), newYear2000, []byte{flags, 0, 0}, both16(1), []byte{byte(len(name))}, []byte(name))
	r = even(append(even(r), fields...))
	r[0] = byte(len(r))
	return r
}
