package server

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const defaultLines = 200

func (s *Server) logs(w http.ResponseWriter, req *http.Request, _ caller) error {
	query := req.URL.Query()
	units, err := selectUnits(s.Plan.Units, query.Get("unit"))
	if err != nil {
		return err
	}
	lines, _ := strconv.Atoi(query.Get("lines"))
	if lines <= 0 {
		lines = defaultLines
	}
	args := []string{"--no-pager", "--no-hostname", "--quiet", "--output=short-iso-precise", "--lines=" + strconv.Itoa(lines)}
	for _, unit := range units {
		args = append(args, "--unit="+unit)
	}
	if query.Get("follow") == "true" {
		args = append(args, "--follow")
	}
	cmd := exec.CommandContext(req.Context(), "journalctl", args...)
	cmd.Stdout = newRedactor(flusher{w}, s.Plan)
	if err := cmd.Run(); err != nil && req.Context().Err() == nil {
		return fmt.Errorf("journalctl: %w", err)
	}
	return nil
}

// selectUnits picks from the plan's units only, so a caller's text never reaches the command.
func selectUnits(units []plan.Unit, name string) ([]string, error) {
	var all []string
	for _, unit := range units {
		all = append(all, unit.Name)
	}
	for _, unit := range []string{plan.FetchUnit, plan.FirstbootUnit, plan.TrialUnit} {
		if !slices.Contains(all, unit) {
			all = append(all, unit)
		}
	}
	if name == "" {
		return all, nil
	}
	for _, candidate := range []string{name, name + ".service", "rekindle-" + name + ".service", "kube-" + name + ".service"} {
		if i := slices.Index(all, candidate); i >= 0 {
			return all[i : i+1], nil
		}
	}
	return nil, nodeapi.Errorf(nodeapi.CodeInvalid, "the node has no unit %q; it has %s", name, strings.Join(all, ", "))
}
