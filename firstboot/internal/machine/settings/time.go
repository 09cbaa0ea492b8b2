package settings

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	timesyncd    = "/lib/systemd/systemd-timesyncd"
	timesyncdDir = "/etc/systemd/timesyncd.conf.d/"
	// setAside begins a line that was a source of the image's own.
	setAside = "#rekindle: "
)

// timeConfigs are those of chrony and ntpd, which name their servers alike.
var timeConfigs = []string{"/etc/chrony.conf", "/etc/chrony/chrony.conf", "/etc/ntp.conf", "/etc/ntpsec/ntp.conf"}

var timeUnits = []string{"systemd-timesyncd.service", "chronyd.service", "chrony.service", "ntpd.service", "ntp.service", "ntpsec.service"}

// Warning says if the plan's time servers reach no program.
func (k *Settler) Warning() string {
	if len(k.plan.Machine.NTP) == 0 || slices.ContainsFunc(append([]string{timesyncd}, timeConfigs...), func(path string) bool {
		_, err := os.Stat(k.root + path)
		return err == nil
	}) {
		return ""
	}
	return "ntp has no effect, since the image has neither chrony, ntpd nor systemd-timesyncd; add one to it"
}

// setTime writes for each daemon that cloud-init or Ignition may have set up, and restarts those that run.
func (k *Settler) setTime(ctx context.Context, earlier []plan.Settings, want []string) error {
	var planned []string
	for _, s := range earlier {
		planned = append(planned, s.NTP...)
	}
	dropIn := k.root + timesyncdDir + "rekindle.conf"
	err := durable.Remove(k.root + timesyncdDir + "cloud-init.conf")
	if len(want) == 0 {
		err = errors.Join(err, durable.Remove(dropIn))
	} else {
		err = errors.Join(err, durable.Write(dropIn, 0o644, []byte("[Time]\nNTP="+strings.Join(want, " ")+"\n")), host.Relabel(ctx, dropIn))
	}
	for _, path := range timeConfigs {
		text, unreadable := os.ReadFile(k.root + path)
		if errors.Is(unreadable, os.ErrNotExist) || slices.ContainsFunc(k.plan.Files, func(f plan.File) bool { return f.Path == path }) {
			continue
		} else if unreadable != nil {
			return unreadable
		}
		err = errors.Join(err, durable.Write(k.root+path, 0o644, []byte(withServers(string(text), planned, want, k.plan.Host.TimePool))), host.Relabel(ctx, k.root+path))
	}
	return errors.Join(err, k.tellActive(ctx, "restart", timeUnits))
}

// withServers returns a config with these sources alone. Without any, the image's own come back, or else the vendor's pool.
func withServers(config string, planned, want []string, pool string) string {
	var lines []string
	sourced := len(want) > 0
	for line := range strings.Lines(config) {
		line = strings.TrimRight(line, "\n")
		source := strings.TrimPrefix(line, setAside)
		switch words := strings.Fields(source); {
		case len(words) < 2 || !slices.Contains([]string{"server", "pool", "sourcedir"}, words[0]):
			lines = append(lines, line)
		case source == line && words[0] == "server" && (slices.Contains(planned, words[1]) || slices.Contains(want, words[1])):
		case len(want) > 0:
			lines = append(lines, setAside+source)
		default:
			lines, sourced = append(lines, source), sourced || words[0] != "sourcedir"
		}
	}
	for _, server := range want {
		lines = append(lines, "server "+server+" iburst")
	}
	if !sourced {
		lines = append(lines, "pool "+pool+" iburst")
	}
	return strings.Join(lines, "\n") + "\n"
}
