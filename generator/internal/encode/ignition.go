package encode

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vincent-petithory/dataurl"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Butane returns the source from which Config makes a node's Ignition config, or nil for a node
// that uses cloud-init.
func Butane(in Input) ([]byte, error) {
	os, err := in.profile()
	if err != nil || !os.UsesIgnition() {
		return nil, err
	}
	source, err := in.butane(os)
	if err != nil {
		return nil, err
	}
	return document.YAML(source)
}

func (in Input) ignition(os profiles.OS) (map[string][]byte, error) {
	source, err := in.butane(os)
	if err != nil {
		return nil, err
	}
	config, err := in.Models.config(source)
	return map[string][]byte{IgnitionFile: config}, err
}

func (in Input) butane(os profiles.OS) (document.Map, error) {
	machine := in.Plan.Machine
	var dirs, files, links, units []any
	for _, dir := range closedDirs {
		dirs = append(dirs, document.Map{"path": dir, "mode": 0o700})
	}
	for _, f := range in.files(os, in.initialFiles(os)...) {
		files = append(files, document.Map{"path": f.Path, "mode": int(f.Mode), "overwrite": true, "contents": in.resource(f.Content)})
	}
	for _, link := range os.NullLinks {
		links = append(links, document.Map{"path": link, "target": "/dev/null", "overwrite": true})
	}
	for _, u := range in.Plan.Units {
		units = append(units, butaneUnit(u))
	}
	for _, u := range machine.ImageUnits {
		units = append(units, butaneUnit(u))
	}
	if in.holdsKeys() {
		units = append(units, butaneUnit(holdUnit))
	}
	for _, name := range os.MaskedUnits {
		units = append(units, document.Map{"name": name, "mask": true})
	}
	storage := document.Map{"directories": dirs, "files": files}
	if links != nil {
		storage["links"] = links
	}
	source := document.Map{"storage": storage, "systemd": document.Map{"units": units}}
	if len(machine.SSHKeys) > 0 {
		source["passwd"] = document.Map{"users": []any{document.Map{"name": "core", "ssh_authorized_keys": document.List(machine.SSHKeys)}}}
	}
	user, err := document.FromJSON(machine.Butane)
	if err != nil {
		return nil, fmt.Errorf("butane: %w", err)
	}
	return withVariant(document.Merge(source, user, mergeEntries), os), nil
}

func withVariant(source document.Map, os profiles.OS) document.Map {
	source["variant"], source["version"] = os.ButaneVariant, os.ButaneVersion
	return source
}

func butaneUnit(u plan.Unit) document.Map {
	unit := document.Map{"name": u.Name}
	if u.Content != "" {
		unit["contents"] = u.Content
	}
	// Without a word on it, the image's presets would decide about a unit that can be enabled.
	if u.Enabled || u.Content == "" || strings.Contains(u.Content, "[Install]") {
		unit["enabled"] = u.Enabled
	}
	return unit
}

func (in Input) resource(content []byte) document.Map {
	switch {
	case !utf8.Valid(content):
		return document.Map{"source": "data:;base64," + base64.StdEncoding.EncodeToString(content)}
	case in.compressed:
		// Butane would often choose base64, which is shorter but compresses far worse.
		return document.Map{"source": "data:," + dataurl.Escape(content)}
	}
	return document.Map{"inline": string(content)}
}

// mergeEntries appends, except where Ignition would refuse a duplicate: an entry with the name or
// path of an earlier one merges into it, so that a user can add to "core" or to a unit.
func mergeEntries(base, over []any) []any {
	for _, item := range over {
		i := slices.IndexFunc(base, func(earlier any) bool { return entryKey(item) != "" && entryKey(earlier) == entryKey(item) })
		if i < 0 {
			base = append(base, item)
			continue
		}
		earlier, _ := base[i].(document.Map)
		if later, ok := item.(document.Map); ok && earlier != nil {
			if later["contents"] != nil {
				delete(earlier, "contents") // inline and source exclude each other
			}
			document.Merge(earlier, later, mergeEntries)
		}
	}
	return base
}

func entryKey(entry any) string {
	fields, _ := entry.(document.Map)
	for _, value := range []any{entry, fields["name"], fields["path"]} {
		if key, ok := value.(string); ok {
			return key
		}
	}
	return ""
}

// initialFiles stand for what cloud-init has modules for.
func (in Input) initialFiles(os profiles.OS) []plan.File {
	machine := in.Plan.Machine
	var files []plan.File
	if in.Plan.Node.Pool == nil {
		files = append(files, textFile("/etc/hostname", in.hostname()+"\n"))
	}
	if machine.Network != nil {
		files = append(files, daemonFiles(machine, os)...)
	}
	switch {
	case len(machine.NTP) == 0:
	case os.Chrony:
		servers := "server " + strings.Join(machine.NTP, " iburst\nserver ") + " iburst\n"
		files = append(files, textFile(os.NTPFile, servers+"driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n"))
	default:
		files = append(files, textFile(os.NTPFile, "[Time]\nNTP="+strings.Join(machine.NTP, " ")+"\n"))
	}
	return files
}
