package encode

import (
	"encoding/base64"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

func (in Input) cloudInit(os profiles.OS) (map[string][]byte, error) {
	user, err := document.FromJSON(in.Plan.Machine.CloudConfig)
	if err != nil {
		return nil, fmt.Errorf("cloudConfig: %w", err)
	}
	documents := map[string]document.Map{
		UserDataFile: document.Merge(in.userData(os), user, document.Append),
		MetaDataFile: in.metaData(),
	}
	if in.Plan.Machine.Network != nil && !in.platform().Cloud {
		documents[NetworkConfigFile] = networkConfig(in.Plan.Machine, os)
	}
	files := map[string][]byte{}
	for name, doc := range documents {
		if files[name], err = document.YAML(doc); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	files[UserDataFile] = append([]byte("#cloud-config\n"), files[UserDataFile]...)
	return files, nil
}

func (in Input) metaData() document.Map {
	// With another ID, cloud-init would write the old plan's files over a running node's.
	return document.Map{"instance-id": "rekindle-" + in.Plan.Cluster.Name + "-" + in.Plan.Node.Name, "local-hostname": in.hostname()}
}

// writesNetwork reports whether user-data has to set the network up, because no network-config can.
func (in Input) writesNetwork(os profiles.OS) bool {
	return in.Plan.Machine.Network != nil && (in.platform().Cloud || !translatable(in.Plan.Machine, os))
}

func (in Input) userData(os profiles.OS) document.Map {
	var files []any
	for _, u := range in.Plan.Units {
		files = append(files, writeFile(textFile(u.Path(), u.Content)))
	}
	var initial []plan.File
	if in.writesNetwork(os) {
		initial = daemonFiles(in.Plan.Machine, os)
	}
	for _, f := range in.files(os, initial...) {
		files = append(files, writeFile(f))
	}
	early := []any{append([]string{"install", "-d", "-m", "0700"}, closedDirs...)}
	if in.holdsKeys() {
		early = append(early, holdCommand)
	}
	data := document.Map{
		"bootcmd":     early,
		"write_files": files,
		"runcmd":      in.commands(os),
	}
	machine := in.Plan.Machine
	if in.Plan.Node.Pool != nil {
		// Clones share the instance ID. One of a template that was booted would keep the network
		// settings made then, which match the template's MAC address. firstboot sets the host name.
		data["updates"] = document.Map{"network": document.Map{"when": []any{"boot-new-instance", "boot"}}}
		data["preserve_hostname"] = true
	} else if in.platform().Cloud {
		// The platform's meta-data has another name. Some systems take the first key, some the second.
		data["hostname"], data["fqdn"] = in.hostname(), in.hostname()
	}
	if len(machine.SSHKeys) > 0 {
		data["ssh_authorized_keys"] = document.List(machine.SSHKeys)
	}
	if len(machine.NTP) > 0 {
		data["ntp"] = document.Map{"enabled": true, "servers": document.List(machine.NTP)}
	}
	return data
}

func writeFile(f plan.File) document.Map {
	entry := document.Map{"path": f.Path, "permissions": fmt.Sprintf("%04o", uint32(f.Mode)), "content": string(f.Content)}
	if !utf8.Valid(f.Content) {
		entry["encoding"], entry["content"] = "b64", base64.StdEncoding.EncodeToString(f.Content)
	}
	return entry
}

// commands do on the first boot what systemd does on later ones. Each is a list, which cloud-init
// quotes for the shell, and none waits for a unit that may be ordered after cloud-init itself.
func (in Input) commands(os profiles.OS) []any {
	// The daemon started before its settings were written.
	reload := []string{"timeout", "30", "systemctl", "try-reload-or-restart", "NetworkManager.service"}
	if os.Network == profiles.Networkd {
		reload = []string{"timeout", "30", "systemctl", "try-restart", "systemd-networkd.service"}
	}
	commands := []any{[]string{"systemctl", "daemon-reload"}, reload}
	switch {
	case !in.writesNetwork(os):
	case os.Network == profiles.Networkd:
		// Some clouds' images use ifupdown.
		commands = append(commands, []string{"systemctl", "enable", "--now", "--no-block", "systemd-networkd.service"})
	default:
		// A link that is up keeps its profile until it is told otherwise.
		commands = append(commands, []string{"nmcli", "connection", "reload"})
		for _, c := range connections(in.Plan.Machine) {
			commands = append(commands, []string{"nmcli", "--wait", "10", "connection", "up", "id", c.id})
		}
	}
	// One command for each unit, so that a user's mistake cannot hold up firstboot.
	for _, u := range slices.Concat(in.Plan.Units, in.Plan.Machine.ImageUnits) {
		if u.Enabled {
			commands = append(commands,
				[]string{"systemctl", "enable", "--no-reload", "--", u.Name},
				[]string{"systemctl", "start", "--no-block", "--", u.Name})
		} else if u.Content == "" {
			commands = append(commands,
				[]string{"systemctl", "disable", "--no-reload", "--", u.Name},
				[]string{"systemctl", "stop", "--no-block", "--", u.Name})
		}
	}
	return commands
}
