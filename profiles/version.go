package profiles

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// OSVersion is what an osVersion in a cluster file means.
type OSVersion struct {
	// Name is the channel, or the release's code name if it has one.
	Name string
	// Number is empty for whichever release is the channel's latest.
	Number string
}

// channelled holds the systems that number their releases so that one digit names the channel.
var channelled = map[string]struct {
	form     *regexp.Regexp
	channels map[string]string
	choices  string
}{
	"flatcar": {
		regexp.MustCompile(`^\d+\.([0-3])\.\d+$`),
		map[string]string{"0": "alpha", "1": "beta", "2": "stable", "3": "lts"},
		"stable, beta, alpha, lts or a number such as 4230.2.1",
	},
	"fedora-coreos": {
		regexp.MustCompile(`^\d+\.\d{8}\.([1-3])\.\d+$`),
		map[string]string{"1": "next", "2": "testing", "3": "stable"},
		"stable, testing, next or a number such as 42.20250705.3.0",
	},
}

// numbered maps each other system's releases to their code names, if they have one.
var numbered = map[string]struct {
	stable string
	names  map[string]string
}{
	"debian": {"13", map[string]string{"12": "bookworm", "13": "trixie"}},
	"ubuntu": {"24.04", map[string]string{"22.04": "jammy", "24.04": "noble", "26.04": "resolute"}},
	"rocky":  {"9", map[string]string{"9": "", "10": ""}},
}

// LookupVersion reads a channel, or a release's number or code name. Every OS has "stable", and an
// empty version means that.
func (o OS) LookupVersion(version string) (OSVersion, bool) {
	if version == "" {
		version = "stable"
	}
	if system, ok := channelled[o.Name]; ok {
		if digit := system.form.FindStringSubmatch(version); digit != nil {
			return OSVersion{Name: system.channels[digit[1]], Number: version}, true
		}
		if slices.Contains(slices.Collect(maps.Values(system.channels)), version) {
			return OSVersion{Name: version}, true
		}
		return OSVersion{}, false
	}
	system := numbered[o.Name]
	if version == "stable" {
		version = system.stable
	}
	for number, name := range system.names {
		if version == number || version == name {
			return OSVersion{Name: name, Number: number}, true
		}
	}
	return OSVersion{}, false
}

// VersionChoices says what LookupVersion knows, in words that can follow "set osVersion to".
func (o OS) VersionChoices() string {
	if system, ok := channelled[o.Name]; ok {
		return system.choices
	}
	return "one of " + strings.Join(slices.Sorted(maps.Keys(numbered[o.Name].names)), ", ")
}
