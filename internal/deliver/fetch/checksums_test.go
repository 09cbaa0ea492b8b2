package fetch

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestUpstreamsChecksumLists(t *testing.T) {
	short, long, other := digest.SHA256.FromString("a"), digest.SHA512.FromString("a"), digest.SHA256.FromString("b").Encoded()
	for name, row := range map[string]struct {
		list string
		want digest.Digest
	}{
		"bare":         {short.Encoded() + "\n", short},
		"a list":       {other + "  file.sig\n" + short.Encoded() + "  file\n", short},
		"binary mode":  {strings.ToUpper(short.Encoded()) + " *./file\r\n", short},
		"clear-signed": {"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n" + short.Encoded() + "  file\n-----BEGIN PGP SIGNATURE-----\n", short},
		"BSD":          {"# file: 12 bytes\nSHA256 (file) = " + short.Encoded() + "\n", short},
		"treeinfo":     {"[checksums]\nother = sha256:" + other + "\nfile = sha256:" + short.Encoded() + "\n[images]\nkernel = file\n", short},
		"weak first":   {"# MD5 HASH\n" + other[:32] + "  file\n# SHA1 HASH\n" + other[:40] + "  file\n# SHA512 HASH\n" + long.Encoded() + "  file\n", long},
		"only weak":    {other[:32] + "  file\n", ""},
		"another file": {other + "  my-file\n", ""},
		"a page":       {"<html>", ""},
		"empty":        {"", ""},
	} {
		if got := findChecksum(row.list, "file"); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
