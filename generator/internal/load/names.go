package load

import (
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// maxName is the longest value of a label, and a node's name is the value of its hostname label.
const maxName = 63

var (
	dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	numeric  = regexp.MustCompile(`^[0-9]+(\.[0-9]+)+$`)
)

// isDNSName takes a name in lower case. A mistyped IPv4 address is not a name.
func isDNSName(s string) bool {
	return len(s) <= 253 && !numeric.MatchString(s) &&
		!slices.ContainsFunc(strings.Split(s, "."), func(label string) bool { return !dnsLabel.MatchString(label) })
}

func isAddress(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil
}

// parseHost returns the one spelling of a DNS name or an address.
func parseHost(s string) (string, bool) {
	bare := s
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		bare = s[1 : len(s)-1]
	}
	if ip, err := netip.ParseAddr(bare); err == nil {
		return ip.Unmap().String(), ip.Zone() == ""
	}
	name := strings.TrimSuffix(strings.ToLower(s), ".")
	return name, isDNSName(name)
}

// name returns the name of the cluster or a node in lower case, or nothing if it is wrong.
func (l *loader) name(v *spec.Value, what string) string {
	if !given(v) {
		return ""
	}
	name := strings.ToLower(v.Text)
	dashed := strings.ReplaceAll(name, "_", "-")
	switch {
	case len(name) > maxName:
		l.Error(v.Pos, what+" is longer than 63 characters", "shorten it")
	case isDNSName(name):
		return name
	case isDNSName(dashed):
		l.Error(v.Pos, what+" "+quote(v.Text)+" has an underscore, which DNS names cannot have", "use "+quote(dashed))
	default:
		l.Error(v.Pos, what+" "+quote(v.Text)+" is not a DNS name", "use letters, digits, dashes and dots, with a letter or digit at each end")
	}
	return ""
}

// nodePath returns a path on a node, or nothing if it is wrong.
func (l *loader) nodePath(p string, pos spec.Pos) string {
	tooLong := func(part string) bool { return len(part) > 255 }
	top, _, _ := strings.Cut(strings.TrimPrefix(p, "/"), "/")
	switch {
	case !path.IsAbs(p) || p == "/":
		l.Error(pos, quote(p)+" is not an absolute path below /", "write the whole path on the node")
	case path.Clean(p) != p:
		l.Error(pos, quote(p)+" is not in its plain form", "write "+quote(path.Clean(p)))
	case len(p) > 1024 || slices.ContainsFunc(strings.Split(p, "/"), tooLong):
		l.Error(pos, "the path is too long", "keep it under 1024 bytes, and each part under 256")
	case top == "proc" || top == "sys" || top == "dev" || top == "run":
		l.Error(pos, "/"+top+" is made anew at every boot, so "+quote(p)+" would not last", "choose a path under /etc or /var; for kernel settings, use sysctls")
	default:
		return p
	}
	return ""
}
