package netboot

import (
	"bytes"
	"io"

	"github.com/cavaliergopher/cpio"
)

// member is a file in an initrd.
type member struct {
	name    string
	mode    cpio.FileMode
	content *io.SectionReader
}

func inMemory(name string, content []byte) member {
	return member{name: name, mode: 0o600, content: io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))}
}

// initrd is an uncompressed cpio archive, which reads its members as it is written.
type initrd []member

// WriteTo pads the archive, since UEFI joins initrds as they are and the kernel needs them aligned.
func (members initrd) WriteTo(w io.Writer) (int64, error) {
	counted := &counter{Writer: w}
	archive, made := cpio.NewWriter(counted), map[string]bool{}
	for _, m := range members {
		// The kernel makes no folder that has no entry.
		for i, c := range m.name {
			if dir := m.name[:i]; c == '/' && !made[dir] {
				made[dir] = true
				if err := archive.WriteHeader(&cpio.Header{Name: dir, Mode: cpio.TypeDir | 0o755}); err != nil {
					return counted.n, err
				}
			}
		}
		if err := archive.WriteHeader(&cpio.Header{Name: m.name, Mode: cpio.TypeReg | m.mode, Size: m.content.Size()}); err != nil {
			return counted.n, err
		}
		if _, err := io.Copy(archive, io.NewSectionReader(m.content, 0, m.content.Size())); err != nil {
			return counted.n, err
		}
	}
	err := archive.Close()
	if err == nil {
		_, err = counted.Write(make([]byte, -counted.n&511))
	}
	return counted.n, err
}

type counter struct {
	io.Writer
	n int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.n += int64(n)
	return n, err
}
