package load

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/textfile"
)

func (l *loader) timeServers(v *spec.Value) []string {
	var servers []string
	for _, item := range items(v) {
		if host, ok := parseHost(item.Text); ok {
			servers = append(servers, host)
		} else {
			l.Error(item.Pos, "the time server "+quote(item.Text)+" is not a DNS name or an address", "give one in each entry")
		}
	}
	return servers
}

// sshKeys also takes a whole authorized_keys file as one entry.
func (l *loader) sshKeys(v *spec.Value) []string {
	var keys []string
	seen := map[string]bool{}
	for _, item := range items(v) {
		if strings.Contains(item.Text, "PRIVATE KEY") {
			l.Error(item.Pos, "this is a private key", "use the line in its .pub file")
			continue
		}
		for line := range strings.FieldsFuncSeq(item.Text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' || seen[line] {
				continue
			}
			if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil || key == nil {
				l.Error(item.Pos, "this is not a public SSH key", "paste the whole line of the .pub file, not its path")
				break
			}
			keys, seen[line] = append(keys, line), true
		}
	}
	return keys
}

func (l *loader) trustedCAs(v *spec.Value) []string {
	var certificates []string
	seen := map[string]bool{}
	for _, item := range items(v) {
		for _, certificate := range l.bundle(item) {
			if !seen[certificate] {
				certificates, seen[certificate] = append(certificates, certificate), true
			}
		}
	}
	return certificates
}

// bundle returns the certificates of an entry of trustedCAs, parsed once however many nodes name it.
func (l *loader) bundle(v *spec.Value) []string {
	if l.bundles[v.Text] != nil {
		return l.bundles[v.Text]
	}
	data, ok := []byte(v.Text), true
	if !strings.Contains(v.Text, "-----") && !strings.Contains(v.Text, "\n") {
		data, ok = l.readFile(v.Text, v.Pos)
	}
	if ok {
		l.bundles[v.Text] = l.certificates(data, v.Pos)
	}
	return l.bundles[v.Text]
}

// certificates splits a PEM bundle, or converts the DER that Windows exports.
func (l *loader) certificates(data []byte, pos spec.Pos) []string {
	const certificateType = "CERTIFICATE"
	encode := func(der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: certificateType, Bytes: der}))
	}
	if _, err := x509.ParseCertificate(data); err == nil {
		return []string{encode(data)}
	}
	var certificates []string
	text, fault := textfile.Decode(data) // a fault in a remark between the certificates does no harm
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.Contains(block.Type, "PRIVATE KEY") {
			l.Error(pos, "the trusted CA holds a private key, which every node would get", "keep only the certificate")
			return nil
		}
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == certificateType {
			certificates = append(certificates, encode(block.Bytes))
		}
	}
	// The decoder skips a damaged block in silence, so count the blocks that were begun.
	if len(certificates) == 0 || len(certificates) != strings.Count(string(text), "-----BEGIN ") {
		cause := "the trusted CA is not made of whole PEM certificates"
		if fault != nil {
			cause += ": " + fault.Cause
		}
		l.Error(pos, cause, "give the path of a certificate file, or paste its lines after a |")
		return nil
	}
	return certificates
}

const (
	labelKeyRemedy   = "use up to 63 letters, digits, dashes, dots and underscores, after an optional prefix such as example.com/"
	labelValueRemedy = "use up to 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end"
)

func (l *loader) labels(v *spec.Value) []spec.Label {
	var labels []spec.Label
	for _, f := range fields(v) {
		switch {
		case len(validation.IsQualifiedName(f.Key)) > 0:
			l.Error(f.Pos, quote(f.Key)+" is not a label's key", labelKeyRemedy)
		case len(validation.IsValidLabelValue(f.Value.Text)) > 0:
			l.Error(f.Value.Pos, quote(f.Value.Text)+" is not a label's value", labelValueRemedy)
		case slices.Contains([]string{"kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"}, f.Key):
			l.Error(f.Pos, "the kubelet sets the label "+f.Key+" itself", "remove it")
		default:
			labels = append(labels, spec.Label{Key: f.Key, Value: f.Value.Text, Pos: f.Pos})
		}
	}
	return labels
}

func (l *loader) taints(v *spec.Value) []spec.Taint {
	var taints []spec.Taint
	seen := map[string]bool{}
	for _, item := range items(v) {
		pair, effect, _ := strings.Cut(item.Text, ":")
		key, value, _ := strings.Cut(pair, "=")
		switch {
		case effect != "NoSchedule" && effect != "PreferNoSchedule" && effect != "NoExecute":
			l.Error(item.Pos, "the taint "+quote(item.Text)+" has no valid effect", "end it with :NoSchedule, :PreferNoSchedule or :NoExecute")
		case len(validation.IsQualifiedName(key)) > 0:
			l.Error(item.Pos, quote(key)+" is not a taint's key", labelKeyRemedy)
		case len(validation.IsValidLabelValue(value)) > 0:
			l.Error(item.Pos, quote(value)+" is not a taint's value", labelValueRemedy)
		case seen[key+":"+effect]:
			l.Error(item.Pos, "the taint "+key+" is given twice with the effect "+effect, "keep one of them")
		default:
			seen[key+":"+effect] = true
			taints = append(taints, spec.Taint{Key: key, Value: value, Effect: effect, Pos: item.Pos})
		}
	}
	return taints
}

var sysctlName = regexp.MustCompile(`^[a-z0-9_]+([./][A-Za-z0-9_-]+)+$`)

func (l *loader) sysctls(v *spec.Value) []spec.Sysctl {
	var sysctls []spec.Sysctl
	for _, f := range fields(v) {
		switch {
		case !sysctlName.MatchString(f.Key):
			l.Error(f.Pos, quote(f.Key)+" is not the name of a kernel setting", "write it as sysctl does, such as vm.max_map_count")
		case f.Value.Kind == spec.Bool:
			l.Error(f.Value.Pos, "the kernel does not take "+f.Value.Text+" for "+f.Key, "write 1 or 0")
		default:
			sysctls = append(sysctls, spec.Sysctl{Name: f.Key, Value: f.Value.Text, Pos: f.Pos})
		}
	}
	return sysctls
}

// packageName is a name alone: apt would take a dash at the end as an order to remove the package,
// and both package managers give a meaning to other signs.
var packageName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._+-]{0,126}[A-Za-z0-9+])?$`)

func (l *loader) packages(v *spec.Value) []string {
	var names []string
	for _, item := range items(v) {
		if packageName.MatchString(item.Text) {
			names = append(names, item.Text)
		} else {
			l.Error(item.Pos, quote(item.Text)+" is not the name of a package", "give one name in each entry, without a version, such as open-iscsi")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *loader) containerd(v *spec.Value) spec.Text {
	if !given(v) {
		return spec.Text{}
	}
	var settings map[string]any
	err := toml.Unmarshal([]byte(v.Text), &settings)
	if err == nil {
		return spec.Text{Text: v.Text, Pos: v.Pos}
	}
	// The decoder's message can quote the text, where people keep registry passwords.
	cause := "containerd is not valid TOML"
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		row, column := decodeErr.Position()
		cause += fmt.Sprintf(" at its line %d, column %d", row, column)
	}
	l.Error(v.Pos, cause, "check its quotes and brackets, and that no key or table is there twice")
	return spec.Text{}
}
