package carried

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"testing/fstest"
)

// program returns the headers of a program with one segment.
func program(t *testing.T, machine elf.Machine, abi elf.OSABI, segment elf.ProgType) []byte {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01"+string(rune(abi)))
	var b bytes.Buffer
	if err := errors.Join(binary.Write(&b, binary.LittleEndian, header), binary.Write(&b, binary.LittleEndian, elf.Prog64{Type: uint32(segment)})); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestFindingFirstboot(t *testing.T) {
	arm := program(t, elf.EM_AARCH64, elf.ELFOSABI_NONE, elf.PT_LOAD)
	intel := program(t, elf.EM_X86_64, elf.ELFOSABI_NONE, elf.PT_LOAD)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(arm); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	type files = map[string][]byte
	for name, c := range map[string]struct {
		carried []byte
		beside  files
		says    string
	}{
		"carried":                       {carried: packed.Bytes(), beside: files{"firstboot": intel}},
		"beside":                        {beside: files{"firstboot": arm}},
		"beside, named by architecture": {beside: files{"firstboot": intel, "firstboot-linux-arm64": arm}},
		"where go install puts it":      {beside: files{"firstboot": intel, "linux_arm64/firstboot": arm}},
		"carried and cut short":         {carried: packed.Bytes()[:20], says: "unusable"},
		"nowhere":                       {says: "carries no firstboot for arm64"},
		"for another processor":         {beside: files{"firstboot": intel}, says: "another processor"},
		"for macOS":                     {beside: files{"firstboot": []byte("\xcf\xfa\xed\xfe")}, says: "not a Linux program"},
		"for FreeBSD":                   {beside: files{"firstboot": program(t, elf.EM_AARCH64, elf.ELFOSABI_FREEBSD, elf.PT_LOAD)}, says: "not a Linux program"},
		"linked dynamically":            {beside: files{"firstboot": program(t, elf.EM_AARCH64, elf.ELFOSABI_NONE, elf.PT_INTERP)}, says: "dynamically"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, carried := t.TempDir(), fstest.MapFS{}
			if c.carried != nil {
				carried["bin/firstboot-linux-arm64.gz"] = &fstest.MapFile{Data: c.carried}
			}
			self := filepath.Join(dir, "rekindle")
			err := os.WriteFile(self, nil, 0o600)
			for name, data := range c.beside {
				err = errors.Join(err, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), os.WriteFile(filepath.Join(dir, name), data, 0o600))
			}
			if err != nil {
				t.Fatal(err)
			}
			got, err := find(carried, func() (string, error) { return self, nil }, "arm64")
			if c.says == "" && !bytes.Equal(got, arm) || c.says != "" && (err == nil || !strings.Contains(err.Error(), c.says)) {
				t.Errorf("got %d bytes and %v", len(got), err)
			}
		})
	}
}

func TestTheFirstbootBesideIsOfTheSameRelease(t *testing.T) {
	own := debug.Module{Path: "example.com/rekindle", Version: "v1.1.0"}
	for name, c := range map[string]struct{ program, version, says string }{
		"the same":        {"firstboot", "v1.1.0", ""},
		"unstamped":       {"firstboot", "(devel)", ""},
		"an older one":    {"firstboot", "v1.0.0", "version v1.0.0, and this rekindle of v1.1.0"},
		"another program": {"rekindle", "v1.1.0", "another program"},
	} {
		err := sameOrigin(own, &debug.BuildInfo{Path: own.Path + "/cmd/" + c.program, Main: debug.Module{Path: own.Path, Version: c.version}})
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
