package diff

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// settings returns what the other kinds leave of a plan, one "path: value" a line. It goes by the
// plan's JSON, so that a new field cannot be missing from a diff.
func settings(p *plan.Plan) (parts, error) {
	rest := *p
	rest.SignedRecord, rest.Passwords = plan.Signed[plan.Record]{}, nil
	// These cannot change, which apply says by itself, and a migrated plan may not know them.
	rest.Cluster.ServiceRanges = nil
	rest.Artifacts, rest.Files, rest.Units, rest.Manifests, rest.Certificates = nil, nil, nil, nil, nil
	rest.Machine.Butane, rest.Machine.CloudConfig = nil, nil
	// A proxy's user name may be the secret, and the certificates are among the files too.
	rest.Sources.Proxy.HTTP, rest.Sources.Proxy.HTTPS = withoutLogin(rest.Sources.Proxy.HTTP), withoutLogin(rest.Sources.Proxy.HTTPS)
	if cas := rest.Sources.TrustedCAs; cas != "" {
		rest.Sources.TrustedCAs = fmt.Sprintf("sha256:%.6x", sha256.Sum256([]byte(cas)))
	}
	all := parts{}
	if rest.Keys = (plan.Keys{}); p.Keys.Step > 0 {
		all["keys"] = part{label: fmt.Sprintf("rotation %d, phase %s", p.Keys.Number(), p.Keys.Phase()), text: p.Keys.ID, secret: true, brief: true}
	}
	if p.Snapshots != nil && p.Snapshots.Bucket != nil {
		schedule, bucket := *p.Snapshots, *p.Snapshots.Bucket
		all["the bucket's keys"] = part{text: bucket.AccessKey + "\n" + bucket.SecretKey, secret: true}
		bucket.AccessKey, bucket.SecretKey = "", ""
		rest.Snapshots, schedule.Bucket = &schedule, &bucket
	}
	lines, err := flatten(rest)
	for _, line := range lines {
		section, setting, nested := strings.Cut(line, ".")
		if !nested || strings.Contains(section, ":") {
			section, setting = "plan", line
		}
		all[section] = part{text: all[section].text + setting + "\n"}
	}
	for name, text := range map[string]json.RawMessage{"butane": p.Machine.Butane, "cloudConfig": p.Machine.CloudConfig} {
		if len(text) > 0 {
			all[name] = part{text: string(text), secret: true}
		}
	}
	return all, err
}

func withoutLogin(url string) string {
	if at := strings.LastIndex(url, "@"); at >= 0 {
		return url[at+1:]
	}
	return url
}

func certificates(p *plan.Plan) (parts, error) {
	all := parts{}
	for _, c := range p.Certificates {
		lines, err := flatten(c.Subject)
		if err != nil {
			return nil, err
		}
		all[c.Path] = part{text: "issuer: " + string(c.Issuer) + "\n" + strings.Join(lines, "\n"), brief: true}
	}
	return all, nil
}

func flatten[T any](value T) ([]string, error) {
	text, err := json.Marshal(value)
	return leaves("", text), err
}

// durations are the fields whose number counts nanoseconds.
var durations = []string{"cluster.certLifetime", "snapshots.every", "window.opens", "window.closes"}

// leaves gives a list's items no index, so that adding one changes no other line.
func leaves(path string, value json.RawMessage) []string {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	var lines []string
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			lines = append(lines, leaves(strings.TrimPrefix(path+"."+name, "."), fields[name])...)
		}
	case json.Unmarshal(value, &items) == nil:
		for _, item := range items {
			lines = append(lines, path+": "+scalar(path, item))
		}
	default:
		lines = append(lines, path+": "+scalar(path, value))
	}
	return lines
}

func scalar(path string, value json.RawMessage) string {
	var text string
	var duration time.Duration
	switch {
	case json.Unmarshal(value, &text) == nil && text != "" && !strings.Contains(text, "\n"):
		return text
	case slices.Contains(durations, path) && json.Unmarshal(value, &duration) == nil:
		return duration.String()
	}
	return string(value)
}
