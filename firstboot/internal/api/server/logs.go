package server

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const defaultLines = 200

// kernelLog is the name that asks for the kernel's messages.
const kernelLog = "kernel"

var (
	// unitName has no room for a pattern or an option.
	unitName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,254}$`)
	// provisioner matches the units that handle a machine's config, and may quote it with its keys.
	provisioner = regexp.MustCompile(`^(cloud-|ignition|coreos-|flatcar-|afterburn|initrd)`)
)

func (s *Server) logs(w http.ResponseWriter, req *http.Request, from caller) error {
	query := req.URL.Query()
	name := query.Get("unit")
	matches, planned, err := selectLog(s.Plan.Units, name, from.operator)
	if err != nil {
		return err
	}
	journalctl := func(args ...string) *exec.Cmd {
		return exec.CommandContext(req.Context(), "journalctl", slices.Concat([]string{"--no-pager", "--no-hostname", "--quiet"}, args, matches)...)
	}
	// Silence would pass for a unit that has nothing to say.
	if !planned {
		if last, err := journalctl("--lines=1").Output(); err == nil && len(last) == 0 {
			return nodeapi.Errorf(nodeapi.CodeInvalid, "its journal has nothing of %q; Rekindle's own units are %s", name, strings.Join(ownUnits(s.Plan.Units), ", "))
		}
	}
	lines, _ := strconv.Atoi(query.Get("lines"))
	if lines <= 0 {
		lines = defaultLines
	}
	args := []string{"--output=short-iso-precise", "--lines=" + strconv.Itoa(lines)}
	if query.Get("follow") == "true" {
		args = append(args, "--follow")
	}
	cmd := journalctl(args...)
	cmd.Stdout = newRedactor(flusher{w}, s.Plan)
	if err := cmd.Run(); err != nil && req.Context().Err() == nil {
		return fmt.Errorf("journalctl: %w", err)
	}
	return nil
}

func ownUnits(units []plan.Unit) (all []string) {
	for _, unit := range units {
		all = append(all, unit.Name)
	}
	for _, unit := range []string{plan.FetchUnit, plan.FirstbootUnit, plan.TrialUnit} {
		if !slices.Contains(all, unit) {
			all = append(all, unit)
		}
	}
	return all
}

// selectLog returns journalctl's arguments for a name, and whether they stand for units of the plan.
func selectLog(units []plan.Unit, name string, hasSecrets bool) (matches []string, planned bool, err error) {
	if name == "" {
		for _, unit := range ownUnits(units) {
			matches = append(matches, "--unit="+unit)
		}
		return matches, true, nil
	}
	for _, candidate := range []string{name, name + ".service", "rekindle-" + name + ".service", "kube-" + name + ".service"} {
		if slices.Contains(ownUnits(units), candidate) {
			return []string{"--unit=" + candidate}, true, nil
		}
	}
	switch {
	case name == kernelLog:
		// Unlike --dmesg, this has the earlier boots too.
		return []string{"_TRANSPORT=kernel"}, false, nil
	case !unitName.MatchString(name):
		return nil, false, nodeapi.Errorf(nodeapi.CodeInvalid, "%.80q is not the name of a unit", name)
	case !hasSecrets && (provisioner.MatchString(name) || strings.HasSuffix(name, ".slice")):
		return nil, false, nodeapi.Errorf(nodeapi.CodeForbidden, "the log of %s may quote the machine's config, so it needs the secrets file", name)
	}
	return []string{"--unit=" + name}, false, nil
}
