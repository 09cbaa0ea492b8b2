// Package scrub takes secrets out of text that is shown or handed to others.
package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Removed stands where a secret was.
const Removed = "[removed]"

const secretName = `(?:password|passwd|secret|token|api[-_]?key)`

// shapes match secrets whose values are not known here, such as the keys that nodes make. Each
// keeps its first group and spares quotes, so that JSON stays JSON. hint, in lower case, saves
// running the expression on most lines.
var shapes = []struct {
	hint string
	*regexp.Regexp
}{
	{"@", regexp.MustCompile(`(://)[^/\s"\\@]*:[^/\s"\\]*(@)`)},
	{"eyj", regexp.MustCompile(`()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`)},
	{"age-secret-key-", regexp.MustCompile(`()AGE-SECRET-KEY-[\w-]+`)},
	{"bearer ", regexp.MustCompile(`(?i)(bearer )[\w.~+/=-]{8,}`)},
	{"basic ", regexp.MustCompile(`(Basic )[\w+/=]{8,}`)},
	{"ls0tls1crudjti", regexp.MustCompile(`()LS0tLS1CRUdJTi[\w+/=]+`)}, // PEM in base64, as in a kubeconfig
}

var (
	namedValue = regexp.MustCompile(`(?i)(` + secretName + `\\*"?(?:=|: ?)\\*")(?:[^"\\]|\\[^"])+|(` + secretName + `=)[^\s"\\&]+`)
	// keyStart takes the rest of a key that is on one line, with its line breaks escaped.
	keyStart = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^"\\\n]|\\+[nr])*`)
	keyLine  = regexp.MustCompile(`(^|\s)[A-Za-z0-9+/]+={0,2}\s*$`)
)

// New returns a function that takes a cluster's secrets out of a text, and whatever has the shape
// of a secret.
func New(secrets *pki.Secrets) func(string) string {
	var pairs []string
	for _, value := range valuesOf(secrets) {
		pairs = append(pairs, value, Removed)
	}
	known := strings.NewReplacer(pairs...)
	return func(text string) string {
		return strings.Join(lines(slices.Collect(strings.Lines(text)), known), "")
	}
}

// Lines returns one line for each that it is given, without whatever has the shape of a secret.
func Lines(text []string) []string { return lines(text, strings.NewReplacer()) }

func lines(text []string, known *strings.Replacer) []string {
	clean := make([]string, len(text))
	inKey := false
	for i, line := range text {
		// The journal puts its own prefix before each line of a key.
		if inKey = inKey && keyLine.MatchString(line) || isPEMLine(line); inKey {
			line = keyLine.ReplaceAllString(line, "$1"+Removed+line[len(strings.TrimRight(line, "\n")):])
		}
		if strings.Contains(line, "PRIVATE KEY-----") && keyStart.MatchString(line) {
			inKey = !strings.Contains(line, "-----END")
			line = keyStart.ReplaceAllString(line, Removed)
		}
		clean[i] = scrubShapes(known.Replace(line))
	}
	return clean
}

// isPEMLine finds a key whose first line is lost, or that other lines have cut in two. A digest in
// hex is as long, and stays.
func isPEMLine(line string) bool {
	line = strings.TrimSpace(line)
	last := line[strings.LastIndexAny(line, " \t")+1:]
	return len(last) == 64 && keyLine.MatchString(last) && strings.Trim(last, "0123456789abcdef") != ""
}

func scrubShapes(line string) string {
	lower := strings.ToLower(line)
	for _, shape := range shapes {
		if strings.Contains(lower, shape.hint) {
			line = shape.ReplaceAllString(line, "${1}"+Removed+"${2}")
		}
	}
	if slices.ContainsFunc([]string{"passw", "secret", "token", "key"}, func(hint string) bool { return strings.Contains(lower, hint) }) {
		line = namedValue.ReplaceAllString(line, "${1}${2}"+Removed)
	}
	return line
}

// valuesOf returns the secrets file's values as a program might print them.
func valuesOf(s *pki.Secrets) []string {
	keys := slices.Clone(s.ServiceAccountKeys)
	for _, pair := range slices.Concat(s.RootCA, s.KubernetesCA, s.FrontProxyCA, s.EtcdCA) {
		keys = append(keys, pair.Key)
	}
	var values []string
	for _, key := range keys {
		for line := range strings.Lines(key) {
			// A very short last line could be any word.
			if line = strings.TrimSpace(line); len(line) >= 8 && !strings.HasPrefix(line, "-----") {
				values = append(values, line)
			}
		}
	}
	for _, raw := range slices.Concat(s.EncryptionKeys, s.PlanKeys, s.Retired.EncryptionKeys, s.Retired.IdentitySeeds, [][]byte{s.IdentitySeed, s.Rotation.OtherSeed}) {
		if len(raw) == 0 {
			continue // as in a credential's public secrets
		}
		values = append(values, base64.RawStdEncoding.EncodeToString(raw), base64.RawURLEncoding.EncodeToString(raw), hex.EncodeToString(raw))
	}
	return values
}
