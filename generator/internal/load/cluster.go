package load

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const oldestMinor = 33

func (l *loader) cluster(v *spec.Value) *spec.Cluster {
	c := &spec.Cluster{
		Name:         l.name(v.Get("name"), "the cluster's name"),
		Recipients:   l.recipients(v.Get("secrets").Get("recipients")),
		CertLifetime: l.certLifetime(v.Get("pki").Get("certLifetime")),
		Kubernetes:   l.kubernetes(v.Get("kubernetes")),
		Etcd:         spec.Etcd{Args: l.args(v.Get("etcd").Get("args")), Snapshots: l.snapshots(v.Get("etcd").Get("snapshots"))},
		API:          l.api(v.Get("api")),
		ArtifactsURL: l.artifactsURL(v.Get("artifacts").Get("url")),
		Artifacts:    l.artifacts(v.Get("artifacts")),
		Registries:   l.registries(v.Get("registries")),
		Proxy:        l.proxy(v.Get("proxy")),
		Manifests:    l.manifests(v.Get("manifests")),
		Pos:          v.Pos,
	}
	c.Versions, c.Window = l.versions(v.Get("versions"), c.Kubernetes.Version), l.window(v.Get("maintenance").Get("window"), c.Artifacts.Offline)
	entries := l.nodes(v.Get("defaults"), v.Get("nodes"), len(items(v.Get("pools"))) > 0)
	for _, e := range entries {
		c.Nodes = append(c.Nodes, e.Node)
	}
	l.checkDistinct(c.Nodes)
	l.checkMTUs(c.Nodes)
	l.checkVIP(c.API, entries)
	c.Network = l.network(v.Get("network"), c.API, entries)
	c.Kubernetes.CoreDNS = l.coreDNS(v.Get("kubernetes").Get("coreDNS"), c.Network)
	c.Pools = l.pools(v, c, entries)
	l.checkDetours(c.Nodes, c.Pools)
	l.checkClouds(c, v.Get("artifacts").Get("url"))
	if cni := v.Get("network").Get("cni"); c.Network.BuiltinCNI && !refused(cni) && !c.Kubernetes.KubeProxyEnabled {
		l.Warn(v.Get("kubernetes").Get("kubeProxy").Get("enabled").Pos, "without kube-proxy, the built-in pod network leaves Services and cluster DNS unreachable", "turn it on, or set network.cni to none and bring a pod network that replaces it")
	}
	return c
}

func (l *loader) recipients(v *spec.Value) []string {
	var recipients []string
	for _, item := range items(v) {
		if pki.IsPrivateKey(item.Text) {
			l.Error(item.Pos, "this is a private age key", "replace it with its public key, which starts with age1, and keep the private one in REKINDLE_AGE_KEY")
		} else if _, err := pki.ParseRecipient(item.Text); err != nil {
			l.Error(item.Pos, "this is not an age public key", "use the key starting with age1 that age-keygen or a plugin prints, or an ssh-ed25519 or ssh-rsa key")
		} else {
			recipients = append(recipients, item.Text)
		}
	}
	return recipients
}

func (l *loader) duration(v *spec.Value, name string, fallback time.Duration) time.Duration {
	if !given(v) {
		return fallback
	}
	d, err := time.ParseDuration(v.Text)
	if err != nil || d < 0 {
		l.Error(v.Pos, name+" cannot be "+quote(v.Text), "write a time in hours, minutes or seconds, such as 720h or 90m")
		return fallback
	}
	return d
}

func (l *loader) certLifetime(v *spec.Value) time.Duration {
	const year = 8760 * time.Hour
	lifetime := l.duration(v, "pki.certLifetime", schema.DefaultCertLifetime)
	switch {
	case lifetime < 30*time.Second || lifetime > 10*year:
		l.Error(v.Pos, "pki.certLifetime cannot be "+quote(v.Text), "choose a time from 30s to 87600h")
	case lifetime < 24*time.Hour:
		l.Warn(v.Pos, "certificates that last "+v.Text+" leave little room for clocks that differ", "use 24h or more outside tests")
	}
	return lifetime
}

func (l *loader) snapshots(v *spec.Value) spec.Snapshots {
	s := spec.Snapshots{
		Every: l.duration(v.Get("every"), "etcd.snapshots.every", schema.DefaultSnapshotsEvery),
		Keep:  intOr(v.Get("keep"), schema.DefaultSnapshotsKeep),
	}
	if s.Every > 0 && s.Every < time.Second {
		l.Error(v.Get("every").Pos, "etcd.snapshots.every is less than a second", "write a longer time, or 0 for no snapshots")
	}
	if dir := v.Get("dir"); given(dir) {
		s.Dir = l.nodePath(strings.TrimSuffix(dir.Text, "/"), dir.Pos)
	}
	if s3 := v.Get("s3"); given(s3) {
		if s.S3 = l.s3(s3); s.Every == 0 {
			l.Error(s3.Pos, "no snapshot is taken, so none would be uploaded", "give etcd.snapshots.every a time, or remove s3")
		}
	}
	return s
}

func (l *loader) kubernetes(v *spec.Value) spec.Kubernetes {
	k := spec.Kubernetes{
		Version:           l.version(v.Get("version")),
		ExternalCloud:     textOr(v.Get("cloudProvider"), schema.DefaultCloudProvider) == "external",
		Metrics:           boolOr(v.Get("metrics"), schema.DefaultMetrics),
		PodSecurity:       plan.PodSecurity(textOr(v.Get("podSecurity"), string(schema.DefaultPodSecurity))),
		AdminGroup:        textOr(v.Get("adminGroup"), schema.DefaultAdminGroup),
		APIServer:         l.args(v.Get("apiServer").Get("args")),
		ControllerManager: l.args(v.Get("controllerManager").Get("args")),
		Scheduler:         l.args(v.Get("scheduler").Get("args")),
		KubeProxy:         l.args(v.Get("kubeProxy").Get("args")),
		KubeProxyEnabled:  boolOr(v.Get("kubeProxy").Get("enabled"), schema.DefaultKubeProxyEnabled),
	}
	if group := k.AdminGroup; !groupName.MatchString(group) || strings.HasPrefix(group, "system:") ||
		slices.Contains([]string{pki.NodeGroup, pki.ReaderGroup, pki.OperatorGroup, pki.ViewerGroup}, group) {
		l.Error(v.Get("adminGroup").Pos, quote(group)+" cannot be the administrators' group",
			"write up to 64 letters, digits and marks that name no group that Kubernetes or Rekindle has a use for, such as rekindle:admins-2")
	}
	for _, f := range fields(v.Get("featureGates")) {
		if !gateName.MatchString(f.Key) {
			l.Error(f.Pos, quote(f.Key)+" is not the name of a feature gate", "write Name: true or Name: false")
			continue
		}
		k.FeatureGates = append(k.FeatureGates, spec.Gate{Name: f.Key, Enabled: f.Value.Bool, Pos: f.Pos})
	}
	slices.SortFunc(k.FeatureGates, func(a, b spec.Gate) int { return cmp.Compare(a.Name, b.Name) })
	if !k.KubeProxyEnabled && len(k.KubeProxy) > 0 {
		l.Warn(k.KubeProxy[0].Pos, "kube-proxy is turned off, so its arguments have no effect", "remove them")
	}
	return k
}

var (
	groupName   = regexp.MustCompile(`^[A-Za-z0-9:._@-]{1,64}$`)
	gateName    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)
	argName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	versionForm = regexp.MustCompile(`^[vV]?1\.(0|[1-9][0-9]{0,2})(?:\.(0|[1-9][0-9]{0,2}))?$`)
)

// version returns a version whose Major is zero if it is wrong.
func (l *loader) version(v *spec.Value) spec.Version {
	if !given(v) {
		return spec.Version{}
	}
	parts := versionForm.FindStringSubmatch(v.Text)
	if parts == nil {
		l.Error(v.Pos, quote(v.Text)+" is not a Kubernetes version", "write one such as 1.37.2, or 1.37 to let Rekindle choose the patch release")
		return spec.Version{Pos: v.Pos}
	}
	minor, _ := strconv.Atoi(parts[1]) // the pattern admits only short numbers
	patch, err := strconv.Atoi(parts[2])
	if minor < oldestMinor {
		l.Error(v.Pos, fmt.Sprintf("Kubernetes 1.%d is older than Rekindle supports", minor), fmt.Sprintf("use 1.%d or later", oldestMinor))
		return spec.Version{Pos: v.Pos}
	}
	return spec.Version{Major: 1, Minor: minor, Patch: patch, HasPatch: err == nil, Pos: v.Pos}
}

// args reads either form of arguments. Values are never quoted, since some are passwords.
func (l *loader) args(v *spec.Value) spec.Args {
	var written spec.Args
	for _, f := range fields(v) {
		written = append(written, spec.Arg{Name: f.Key, Value: f.Value.Text, Pos: f.Pos})
	}
	for _, item := range items(v) {
		name, value, ok := strings.Cut(item.Text, "=")
		if !ok {
			value = "true"
		}
		written = append(written, spec.Arg{Name: name, Value: value, Bare: !ok, Pos: item.Pos})
	}
	var args spec.Args
	for _, arg := range written {
		arg.Name = strings.TrimLeft(arg.Name, "-")
		switch {
		case !argName.MatchString(arg.Name):
			l.Error(arg.Pos, "the argument does not start with a flag's name", "write name=value in a list or name: value in a map, one argument in each entry")
		case strings.HasPrefix(arg.Value, schema.FillIn):
			l.Error(arg.Pos, "the value of "+arg.Name+" is still marked "+schema.FillIn, "replace the mark with the real value")
		default:
			args = append(args, arg)
		}
	}
	return args
}

func (l *loader) api(v *spec.Value) spec.API {
	var api spec.API
	add := func(host string) {
		if ip, err := netip.ParseAddr(host); err == nil {
			api.IPAddresses = append(api.IPAddresses, ip)
		} else {
			api.DNSNames = append(api.DNSNames, host)
		}
	}
	if api.VIP = l.vip(v.Get("vip")); api.VIP.IsValid() {
		api.VIPPos, api.IPAddresses = v.Get("vip").Pos, []netip.Addr{api.VIP}
	}
	if endpoint := v.Get("endpoint"); given(endpoint) {
		host, port, ok := hostPort(strings.TrimSuffix(strings.TrimPrefix(endpoint.Text, "https://"), "/"))
		if ok {
			api.Endpoint = spec.Endpoint{Host: host, Port: cmp.Or(port, schema.DefaultEndpointPort)}
			add(host)
		} else {
			l.Error(endpoint.Pos, "api.endpoint is not a host and port", "write it as k8s.example.com:6443, with an IPv6 address in brackets")
		}
	}
	for _, item := range items(v.Get("sans")) {
		name, wild := strings.CutPrefix(item.Text, "*.")
		host, ok := parseHost(name)
		switch {
		case !ok, wild && isAddress(host):
			l.Error(item.Pos, quote(item.Text)+" is not a DNS name or an address", "give one in each entry, without a scheme or a port")
		case wild:
			add("*." + host)
		default:
			add(host)
		}
	}
	slices.Sort(api.DNSNames)
	slices.SortFunc(api.IPAddresses, netip.Addr.Compare)
	api.DNSNames, api.IPAddresses = slices.Compact(api.DNSNames), slices.Compact(api.IPAddresses)
	return api
}

// hostPort splits host[:port]. The port is zero if there is none.
func hostPort(s string) (string, uint16, bool) {
	if host, ok := parseHost(s); ok {
		return host, 0, true
	}
	host, portText, err := net.SplitHostPort(s)
	if err != nil {
		return "", 0, false
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	host, ok := parseHost(host)
	return host, uint16(port), ok && err == nil && port != 0
}
