package host

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func rawNode(kind, sub byte, size int, data ...byte) []byte {
	n := slices.Concat([]byte{kind, sub, byte(size), 0}, data)
	return append(n, make([]byte, size-len(n))...)
}

func entry(attributes uint32, nodes ...[]byte) []byte {
	path := slices.Concat(rawNode(2, 1, 12), rawNode(1, 1, 6), slices.Concat(nodes...), rawNode(0x7f, 0xff, 4))
	option := binary.LittleEndian.AppendUint32([]byte{lasting, 0, 0, 0}, attributes)
	return slices.Concat(binary.LittleEndian.AppendUint16(option, uint16(len(path))), []byte("P\x00X\x00E\x00\x00\x00"), path, []byte("vendor's data"))
}

func TestNetbootOnce(t *testing.T) {
	ours, other := rawNode(3, 11, 37, 0x52, 0x54, 0, 0, 0, 1), rawNode(3, 11, 37, 0x52, 0x54, 0, 0, 0, 2)
	ipv4 := rawNode(3, 12, 27)
	dir := t.TempDir()
	for name, content := range map[string][]byte{
		"Boot0000": entry(active, rawNode(4, 1, 42)),
		"Boot0001": entry(active, other, ipv4),
		"Boot0002": entry(active, ours, rawNode(3, 13, 60)),
		"Boot0003": entry(active, ours, ipv4, rawNode(3, 24, 4)),
		"Boot0004": entry(0, ours, ipv4),
		"Boot0005": entry(active, ours, ipv4)[:50],
		"Boot0006": {lasting},
		"Boot001A": entry(active, ours, ipv4),
	} {
		if err := os.WriteFile(filepath.Join(dir, name+globalSuffix), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	next := filepath.Join(dir, "BootNext"+globalSuffix)

	err := UEFIVariables(dir).NetbootOnce([]string{"52:54:00:00:00:09"})
	if _, missing := os.Stat(next); err == nil || missing == nil || !strings.Contains(err.Error(), "no PXE boot entry for 52:54:00:00:00:09") {
		t.Errorf("for a link without an entry, the error is %v", err)
	}
	if err := UEFIVariables(dir).NetbootOnce([]string{"52:54:00:00:00:09", "52:54:00:00:00:01"}); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(next); err != nil || !bytes.Equal(got, []byte{7, 0, 0, 0, 0x1a, 0}) {
		t.Errorf("BootNext is % x: %v", got, err)
	}
	if err := UEFIVariables(filepath.Join(dir, "none")).NetbootOnce([]string{"52:54:00:00:00:01"}); err == nil || err.Error() != "it has no UEFI" {
		t.Errorf("with a BIOS, the error is %v", err)
	}
}

func TestAddDisk(t *testing.T) {
	network, disk := entry(active, rawNode(3, 11, 37)), entry(active, rawNode(4, 1, 42))
	setup := entry(active|0x100, rawNode(4, 6, 20))
	for name, row := range map[string]struct {
		entries              [][]byte
		order, current, want []byte // of the entries' numbers
	}{
		"no entry":                            {want: []byte{0}},
		"ahead of other disks":                {entries: [][]byte{disk, network}, order: []byte{0, 1}, want: []byte{2, 0, 1}},
		"behind the network":                  {entries: [][]byte{setup, network, network, disk}, order: []byte{0, 1, 2, 3}, want: []byte{0, 1, 2, 4, 3}},
		"past one that is gone":               {entries: [][]byte{network}, order: []byte{1, 0}, want: []byte{1, 0, 2}},
		"past an empty drive":                 {entries: [][]byte{entry(active, rawNode(3, 5, 6)), network, disk}, order: []byte{0, 1, 2}, want: []byte{0, 1, 3, 2}},
		"behind a vendor's network":           {entries: [][]byte{entry(active, rawNode(1, 4, 20)), disk}, order: []byte{0, 1}, current: []byte{0}, want: []byte{0, 2, 1}},
		"after a single netboot":              {entries: [][]byte{disk, network}, order: []byte{0, 1}, current: []byte{1}, want: []byte{2, 0, 1}},
		"ahead of the shell":                  {entries: [][]byte{network, entry(active, rawNode(4, 6, 20)), network}, order: []byte{0, 1, 2}, current: []byte{2}, want: []byte{0, 3, 1, 2}},
		"ahead of a drive behind the netboot": {entries: [][]byte{network, entry(active, rawNode(3, 5, 6)), network}, order: []byte{0, 1, 2}, current: []byte{0}, want: []byte{0, 3, 1, 2}},
		"past an inactive entry":              {entries: [][]byte{entry(0), network}, order: []byte{0, 1}, want: []byte{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			v := UEFIVariables(t.TempDir())
			wide := func(numbers []byte) (raw []byte) {
				for _, n := range numbers {
					raw = append(raw, n, 0)
				}
				return raw
			}
			err := errors.Join(v.set("BootOrder", wide(row.order)), v.set("BootCurrent", wide(row.current)))
			for i, content := range row.entries {
				err = errors.Join(err, v.set(optionName(uint16(i)), content[4:]))
			}
			// The second install finds the entry of the first.
			err = errors.Join(err, v.AddDisk(Partition{Number: 1}), v.AddDisk(Partition{Number: 15, First: 8192, Sectors: 2, GUID: [16]byte{7}}))
			if err != nil {
				t.Fatal(err)
			}
			if order, _ := v.get("BootOrder"); !bytes.Equal(order, wide(row.want)) {
				t.Errorf("the order is %v, want %v", order, row.want)
			}
			ours, _ := v.get(optionName(uint16(slices.Max(row.want))))
			if want := rawNode(4, 1, 42, slices.Concat([]byte{15, 0, 0, 0}, []byte{0, 0x20, 0, 0, 0, 0, 0, 0}, []byte{2, 0, 0, 0, 0, 0, 0, 0},
				[]byte{7}, make([]byte, 15), []byte{2, 2})...); !bytes.Contains(ours, want) {
				t.Errorf("the entry is % x, want % x in it", ours, want)
			}
		})
	}
}

func FuzzParseOption(f *testing.F) {
	f.Add(entry(active, rawNode(3, 11, 37))[4:])
	f.Add(diskOption(Partition{Number: 1}).bytes())
	f.Fuzz(func(t *testing.T, raw []byte) {
		if o := parseOption(raw); !reflect.DeepEqual(parseOption(o.bytes()), o) {
			t.Errorf("%+v comes back as %+v", o, parseOption(o.bytes()))
		}
	})
}
