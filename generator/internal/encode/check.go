package encode

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Check finds what Butane, Ignition or cloud-init would refuse or ignore in the user's butane,
// cloudConfig and units.
func Check(c *spec.Cluster) spec.Findings {
	var found spec.Findings
	// Most nodes share their defaults, and Butane is slow enough for that to matter.
	type subject struct {
		os       spec.OS
		fragment *spec.Value
		unit     spec.Unit
	}
	seen := map[subject]bool{}
	first := func(s subject) bool {
		before := seen[s]
		seen[s] = true
		return !before
	}
	for _, n := range c.Machines() {
		os, _ := profiles.LookupOS(string(n.OS)) // the loader accepts only an OS that has a profile
		if n.CloudConfig != nil {
			checkCloudConfig(n.CloudConfig, &found)
			checkDefaultUser(n, &found)
		}
		if n.Butane != nil && first(subject{os: n.OS, fragment: n.Butane}) {
			checkButane(n.Butane, os, &found)
		}
		for _, u := range n.Units {
			if os.UsesIgnition() && first(subject{os: n.OS, unit: u}) {
				checkUnit(u, os, &found)
			}
		}
	}
	found.Sort()
	return found
}

func checkCloudConfig(config *spec.Value, found *spec.Findings) {
	for _, key := range []string{"bootcmd", "runcmd", "write_files", "ssh_authorized_keys"} {
		if value := config.Get(key); value != nil && value.Kind != spec.List && !value.Refused {
			found.Error(value.Pos, fmt.Sprintf("%s is %s, and would replace what Rekindle puts there", key, value.Kind), "make it a list")
		}
	}
	if value := config.Get("network"); value != nil {
		found.Error(value.Pos, "cloud-init ignores network in user-data", "set the node's address, gateway and dns")
	}
}

// checkDefaultUser warns of a list of users that drops the image's own, who is the one to get sshKeys.
func checkDefaultUser(n *spec.Node, found *spec.Findings) {
	users := n.CloudConfig.Get("users")
	if len(n.SSHKeys) == 0 || users == nil || users.Kind != spec.List || n.CloudConfig.Get("user") != nil {
		return
	}
	if !slices.ContainsFunc(users.Items, func(user *spec.Value) bool { return user.Text == "default" }) {
		found.Warn(users.Pos, "these users replace the image's default user, who would get sshKeys", `add "default" to the list`)
	}
}

// yamlLine is a place in the text that Butane was given, which the user never sees.
var yamlLine = regexp.MustCompile(`yaml: unmarshal errors:|\s+line \d+:| ` + "`[^`]*`")

func checkButane(fragment *spec.Value, os profiles.OS, found *spec.Findings) {
	specification := fmt.Sprintf("see Butane's specification of %s %s", os.ButaneVariant, os.ButaneVersion)
	if value := fragment.Get("variant"); value != nil && value.Text != os.ButaneVariant {
		found.Error(value.Pos, fmt.Sprintf("Butane's variant is %s on %s", os.ButaneVariant, os.Name), "leave it out")
	}
	// A later version of a variant only adds to an earlier one.
	if value := fragment.Get("version"); value != nil {
		var written, ours plan.Version
		_ = ours.UnmarshalText([]byte(os.ButaneVersion)) // the profile's own
		if written.UnmarshalText([]byte(value.Text)) != nil || written.Major != ours.Major || written.CompareMinor(ours) > 0 {
			found.Error(value.Pos, fmt.Sprintf("Butane's version is %s on %s, or an earlier one", os.ButaneVersion, os.Name), "leave it out")
		}
	}
	if replace := fragment.Get("ignition").Get("config").Get("replace"); replace != nil {
		found.Error(replace.Pos, "replace would discard the whole config", "use merge")
	}
	for _, path := range [][]string{{"storage", "files"}, {"storage", "directories"}, {"storage", "links"}, {"systemd", "units"}, {"passwd", "users"}} {
		for _, value := range []*spec.Value{fragment.Get(path[0]), fragment.Get(path[0]).Get(path[1])} {
			if value != nil && value.Kind == spec.Null && !value.Refused {
				found.Error(value.Pos, "an empty value would replace what Rekindle puts there", "remove the key")
			}
		}
	}
	entries, err := review(withVariant(fragment.PlainMap(), os))
	if err != nil {
		found.Error(fragment.Pos, "butane has a value of the wrong type: "+strings.TrimSpace(yamlLine.ReplaceAllString(err.Error(), "")), specification)
	}
	for _, entry := range entries {
		pos, where := locate(fragment, entry.Context.Path)
		cause := where + ": " + entry.Message
		// Butane only warns of an unknown key, and then drops it.
		if entry.Kind.IsFatal() || strings.HasPrefix(strings.ToLower(entry.Message), "unused key") {
			found.Error(pos, cause, specification)
		} else {
			found.Warn(pos, cause, specification)
		}
	}
}

// locate follows one of Butane's paths as far as the fragment has it.
func locate(v *spec.Value, path []any) (spec.Pos, string) {
	where := "butane"
	for _, step := range path {
		next := v.Get(fmt.Sprint(step))
		if i, ok := step.(int); ok && i < len(v.Items) {
			next = v.Items[i]
		}
		if next == nil {
			break
		}
		v, where = next, fmt.Sprint(where, ".", step)
	}
	return v.Pos, where
}

func checkUnit(u spec.Unit, os profiles.OS, found *spec.Findings) {
	unit := butaneUnit(plan.Unit{Name: u.Name, Content: u.Content, Enabled: u.Enabled})
	entries, err := review(withVariant(document.Map{"systemd": document.Map{"units": []any{unit}}}, os))
	if err != nil {
		found.Error(u.Pos, fmt.Sprintf("Ignition cannot take the unit %s: %v", u.Name, err), "correct the unit")
	}
	for _, entry := range entries {
		if entry.Kind.IsFatal() {
			found.Error(u.Pos, fmt.Sprintf("Ignition refuses the unit %s: %s", u.Name, entry.Message), "correct the unit")
		}
	}
}
