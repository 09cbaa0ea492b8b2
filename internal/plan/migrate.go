package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Where a plan of format 1 has what are fields since. These describe what that release wrote, so they
// never change.
var (
	versionInURL       = regexp.MustCompile(`/v(\d+\.\d+\.\d+)/`)
	serviceRangesFlag  = regexp.MustCompile(`--service-cluster-ip-range=([0-9a-f.:/,]+)`)
	argumentLine       = regexp.MustCompile(`(?m)^  ("?--.*?)(?: \\)?$`)
	clusterDomainEntry = regexp.MustCompile(`(?m)^"?clusterDomain"?: *["']?([^"'\s]+)`)
)

const format1KubeletConfig = "/etc/kubernetes/kubelet-config.yaml"

// migrate brings a plan of format 1 to today's. It fails where the plan lacks something that every
// plan of that format has, since a field that was left empty would pass for "unchanged".
func (p *Plan) migrate() error {
	for i, artifact := range p.Artifacts {
		match := versionInURL.FindStringSubmatch(artifact.URL)
		if match == nil || p.Artifacts[i].Version.UnmarshalText([]byte(match[1])) != nil {
			return fmt.Errorf("the URL of %s names no release", artifact.Name)
		}
	}
	for _, file := range p.Files {
		p.Passwords = append(p.Passwords, PasswordsIn(file.Content)...)
		if file.Path != format1KubeletConfig {
			continue
		}
		if match := clusterDomainEntry.FindSubmatch(file.Content); match != nil {
			p.Cluster.DNSDomain = string(match[1])
		}
	}
	if p.Cluster.DNSDomain == "" {
		return errors.New("the kubelet's config names no DNS domain")
	}
	for i, unit := range p.Units {
		// firstboot's own units start anew with every plan.
		if unit.Name != FirstbootUnit && unit.Name != FetchUnit {
			p.Units[i].Reads = PathsIn(unit.Content)
		}
		if unit.Name != APIServerUnit {
			continue
		}
		if err := p.APIServer.noteUnit(unit.Content); err != nil {
			return err
		}
		match := serviceRangesFlag.FindStringSubmatch(unit.Content)
		if match == nil {
			return errors.New("the API server's unit names no range for Services")
		}
		for text := range strings.SplitSeq(match[1], ",") {
			services, err := netip.ParsePrefix(text)
			if err != nil {
				return fmt.Errorf("the API server's range for Services: %w", err)
			}
			p.Cluster.ServiceRanges = append(p.Cluster.ServiceRanges, services)
		}
	}
	slices.Sort(p.Passwords)
	p.Passwords, p.Format, p.Migrated = slices.Compact(p.Passwords), Format, true
	p.ResolveReads()
	return nil
}

// noteUnit reads a unit of format 1, which has an argument on each line, in quotes if need be.
func (a *APIServer) noteUnit(content string) error {
	for _, match := range argumentLine.FindAllStringSubmatch(content, -1) {
		argument := match[1]
		if strings.HasPrefix(argument, `"`) {
			argument, _ = strconv.Unquote(strings.NewReplacer("%%", "%", "$$", "$").Replace(argument)) // else it is missed below
		}
		name, value, _ := strings.Cut(strings.TrimPrefix(argument, "--"), "=")
		a.Note(name, value)
	}
	if len(a.Issuers) == 0 {
		return errors.New("the API server's unit names no issuer of tokens")
	}
	return nil
}
