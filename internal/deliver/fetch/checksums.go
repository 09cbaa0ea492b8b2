package fetch

import (
	_ "crypto/sha256" // package digest knows only the hashes that are linked
	_ "crypto/sha512"
	"path"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
)

// checksumLines are the forms of coreutils, of BSD and of an installer's .treeinfo.
var checksumLines = []*regexp.Regexp{
	regexp.MustCompile(`^(?P<hex>[[:xdigit:]]+)\s+\*?(?P<name>\S+)$`),
	regexp.MustCompile(`^SHA(?:256|512) \((?P<name>\S+)\) = (?P<hex>[[:xdigit:]]+)$`),
	regexp.MustCompile(`^(?P<name>\S+)\s*=\s*sha(?:256|512):(?P<hex>[[:xdigit:]]+)$`),
}

// findChecksum returns an entry's SHA-256 or SHA-512, or nothing. The list may be a bare digest.
func findChecksum(list, entry string) digest.Digest {
	if bare := fromHex(strings.TrimSpace(list)); bare != "" {
		return bare
	}
	for line := range strings.Lines(list) {
		for _, form := range checksumLines {
			match := form.FindStringSubmatch(strings.TrimSpace(line))
			if match == nil {
				continue
			}
			name, d := match[form.SubexpIndex("name")], fromHex(match[form.SubexpIndex("hex")])
			if d != "" && (name == entry || path.Base(name) == entry) {
				return d
			}
		}
	}
	return ""
}

// fromHex tells the algorithm by the length.
func fromHex(hex string) digest.Digest {
	for _, algorithm := range []digest.Algorithm{digest.SHA256, digest.SHA512} {
		if d := digest.NewDigestFromEncoded(algorithm, strings.ToLower(hex)); d.Validate() == nil {
			return d
		}
	}
	return ""
}
