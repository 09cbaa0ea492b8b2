// Package draft is the cluster file that an import writes: what the five sources have in common,
// the rules for carrying each kind of setting over, and the YAML that results.
package draft

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// FillIn stands where the source cannot say. Validation asks for each such value.
const FillIn = "FILL-IN"

// APIPort is where Rekindle's API servers listen.
const APIPort = 6443

// Line is a value with the comment that goes beside it.
type Line struct{ Value, Comment string }

// Ask returns a line that the user must complete.
func Ask(question string) Line { return Line{FillIn, question} }

// Cluster is a cluster file in the making.
type Cluster struct {
	Name  Line
	OS    Line
	Nodes []*Node

	APIServer, ControllerManager, Scheduler, KubeProxy, Etcd Args

	Gates         Gates
	NoKubeProxy   bool
	ExternalCloud bool

	Pods, Services                 []Line
	NodePrefixIPv4, NodePrefixIPv6 int // zero for the default
	DNSDomain                      Line

	// Notes tell the user what the import assumed, or what they must now arrange.
	Notes []string

	version               Line
	vip, endpoint         Line
	sans                  []string
	cni                   Line
	registries            []registry
	httpProxy, httpsProxy Line
	noProxy               []string
	ntp                   []string
	platform              string
	artifactsURL          Line
	offline               bool
}

type registry struct {
	host    string
	mirrors []string
}

// Carry returns the value, the fallback if it is not set, or a question if it cannot be read.
func Carry(v *source.Value, fallback string) Line {
	if !v.IsSet() {
		return Line{Value: fallback}
	}
	if text := v.Text(); text != "" {
		return Line{Value: text}
	}
	if v.Is(source.Opaque) {
		return Ask(v.Pos.String() + ": " + v.Raw)
	}
	return Ask("the value at " + v.Pos.String() + " is unreadable")
}

// Ranges returns the address ranges in a list or in text with commas, or else the fallback.
func Ranges(v *source.Value, fallback string) []Line {
	if !v.IsSet() {
		v = source.Literal(fallback)
	}
	var ranges []Line
	for _, item := range v.List() {
		if item.Peek() == "" {
			ranges = append(ranges, Carry(item, ""))
			continue
		}
		var parsed []Line
		for _, text := range source.Split(item.Peek()) {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				item.Skip("unreadable as an address range")
				return append(ranges, Ask("the range at "+item.Pos.String()+" is unreadable; write it as 10.0.0.0/16"))
			}
			// The source tools accept host bits in a range.
			parsed = append(parsed, Line{Value: prefix.Masked().String()})
		}
		item.Take()
		ranges = append(ranges, parsed...)
	}
	return slices.DeleteFunc(ranges, func(l Line) bool { return l.Value == "" })
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// SetName names the cluster. The tools' stock names say nothing, so the tool's own is used then.
func (c *Cluster) SetName(v *source.Value, tool string) {
	if strings.ContainsFunc(v.Peek(), func(r rune) bool { return r > unicode.MaxASCII }) {
		v.Skip("a cluster's name may hold only a to z, digits and dashes")
		v = nil
	}
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(v.Text()), "-"), "-")
	c.Name = Line{Value: name}
	if name == "" || name == "cluster-local" {
		c.Name = Line{tool, "choose a name now: it cannot change once the cluster runs"}
	}
}

var release = regexp.MustCompile(`^[vV]?(1\.(\d+)(?:\.\d+)?)(?:\+rke2r\d+|-k3s|-k8e|-\d+(?:\.\d+)?)?$`)

// SetVersion sets the Kubernetes release, without a distribution's suffix.
func (c *Cluster) SetVersion(v *source.Value) {
	switch m := release.FindStringSubmatch(v.Peek()); {
	case m != nil:
		v.Take()
		c.version = Line{Value: m[1]}
		if minor, err := strconv.Atoi(m[2]); err == nil && minor < profiles.OldestMinor {
			c.version.Comment = "older than Rekindle supports; write 1." + strconv.Itoa(profiles.OldestMinor) + " or later"
			c.Notes = append(c.Notes, "kubernetes.version "+m[1]+" is "+c.version.Comment)
		}
	case !v.IsSet():
		c.version = Ask("the source names no Kubernetes release; write one, such as 1.37")
	default:
		if v.Peek() != "" {
			v.Skip("unreadable as a Kubernetes release")
		}
		c.version = Ask("the version at " + v.Pos.String() + " is unreadable; write one, such as 1.37")
	}
}

// SetEndpoint makes a load balancer the address that kubeconfigs name.
func (c *Cluster) SetEndpoint(host *source.Value, port int) {
	c.setEndpoint(host, port, "keep this balancer, and point it at port 6443 of the control-plane nodes")
}

// SetVIP has Rekindle hold a virtual address that the source tool kept alive.
func (c *Cluster) SetVIP(v *source.Value, holder string) {
	line := Carry(v, "")
	host, _, _ := strings.Cut(strings.ToLower(strings.Trim(line.Value, "[]")), "/")
	ip, err := netip.ParseAddr(host)
	switch {
	case line.Value == "" || line.Value == FillIn:
		c.vip = line
	case slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.answersTo(host) }):
		c.setEndpoint(source.Literal(host), APIPort, "") // a node's own address cannot move
	case err != nil:
		c.setEndpoint(source.Literal(host), APIPort, "")
		c.vip = Ask("the address that " + holder + " held for the name in api.endpoint")
	default:
		c.vip = Line{ip.String(), "replaces " + holder + ", which must no longer hold it"}
		c.Notes = append(c.Notes, "api.vip "+c.vip.Value+" "+c.vip.Comment+"; it is announced by ARP or NDP, so the control-plane nodes must share a link")
	}
}

func (c *Cluster) setEndpoint(v *source.Value, port int, comment string) {
	line := Carry(v, "")
	if line.Value == "" || line.Value == FillIn {
		c.endpoint = line
		return
	}
	host := strings.ToLower(strings.Trim(line.Value, "[]"))
	if slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.ControlPlane && n.answersTo(host) }) {
		port, comment = APIPort, ""
	}
	c.endpoint = Line{net.JoinHostPort(host, strconv.Itoa(port)), comment}
	if comment != "" {
		c.Notes = append(c.Notes, "api.endpoint "+c.endpoint.Value+": "+comment)
	}
}

// AddSANs adds names for the API server's certificate.
func (c *Cluster) AddSANs(v *source.Value) { c.sans = appendNew(c.sans, v.Words()...) }

// SetCNI replaces the source's pod network with the built-in one, unless the source had none.
func (c *Cluster) SetCNI(v *source.Value, fallback string) {
	plugin := strings.Join(v.Words(), " and ")
	switch {
	case plugin == "none" || plugin == "cni":
		c.cni = Line{"none", "as in the source: list your pod network under manifests"}
		return
	case plugin != "":
	case v.IsSet() || fallback == "":
		plugin = "the old pod network"
	default:
		plugin = fallback
	}
	c.cni = Line{"builtin", "replaces " + plugin + ", and enforces only Kubernetes' own NetworkPolicies"}
	c.Notes = append(c.Notes, "network.cni: builtin "+c.cni.Comment+"; for another network, write none and list it under manifests")
}

// AddMirrors adds mirrors for a registry, or for every registry if its name is *.
func (c *Cluster) AddMirrors(host string, mirrors *source.Value) {
	if host == "*" {
		host = "_default"
	}
	for _, url := range mirrors.Words() {
		if !strings.Contains(url, "://") {
			url = "https://" + url
		}
		i := slices.IndexFunc(c.registries, func(r registry) bool { return r.host == host })
		if i < 0 {
			i, c.registries = len(c.registries), append(c.registries, registry{host: host})
		}
		c.registries[i].mirrors = appendNew(c.registries[i].mirrors, url)
	}
}

// SetProxy sets the HTTP proxies and their exceptions.
func (c *Cluster) SetProxy(http, https *source.Value, exceptions ...*source.Value) {
	c.httpProxy, c.httpsProxy = proxy(http), proxy(https)
	for _, v := range exceptions {
		if http.IsSet() || https.IsSet() {
			c.noProxy = appendNew(c.noProxy, v.Words()...)
		} else {
			v.Skip("no proxy is set")
		}
	}
}

func proxy(v *source.Value) Line {
	line := Carry(v, "")
	switch {
	case line.Value == FillIn && v.Is(source.String):
		line.Comment = "the URL at " + v.Pos.String() + " holds credentials, which are never copied"
	case line.Value != FillIn && line.Value != "" && !strings.Contains(line.Value, "://"):
		line.Value = "http://" + line.Value
	}
	return line
}

// AddNTP adds time servers, without options such as iburst.
func (c *Cluster) AddNTP(v *source.Value) {
	for _, item := range v.List() {
		switch words := strings.Fields(item.Peek()); {
		case len(words) == 0:
		case slices.ContainsFunc(c.Nodes, func(n *Node) bool { return n.answersTo(words[0]) }):
			item.Skip("a node does not serve time to the others; name a server under defaults.ntp")
		default:
			item.Take()
			c.ntp = appendNew(c.ntp, words[0])
		}
	}
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
