package load

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/textfile"
)

// No message in this file quotes a URL or a password's reference: either may hold a password.

// parseURL returns a URL with a sound host and one of the schemes, or says what is wrong with it.
func (l *loader) parseURL(v *spec.Value, name string, schemes ...string) *url.URL {
	u, err := url.Parse(v.Text)
	if err != nil || strings.ContainsFunc(v.Text, unicode.IsSpace) || !slices.Contains(schemes, u.Scheme) {
		l.Error(v.Pos, name+" is not a URL", "write it as "+schemes[0]+"://host:port, with an IPv6 address in brackets, and spaces and other special characters percent-encoded")
		return nil
	}
	// Underscores are wrong in host names, but resolvers take them and such hosts exist.
	_, _, ok := hostPort(strings.ReplaceAll(u.Host, "_", "x"))
	switch {
	case strings.Count(u.Host, ":") > 1 && !strings.HasPrefix(u.Host, "["):
		l.Error(v.Pos, name+" has an IPv6 address without brackets", "write it as "+schemes[0]+"://[2001:db8::1]:8080")
	case !ok:
		l.Error(v.Pos, name+" has no valid host and port", "write it as "+schemes[0]+"://host:port")
	case strings.ContainsAny(v.Text, "?#"):
		l.Error(v.Pos, name+" has a query or a fragment", "remove it, or percent-encode the ? or #")
	default:
		return u
	}
	return nil
}

// baseURL reads a URL to which nodes add paths, and which they may log.
func (l *loader) baseURL(v *spec.Value, name string) string {
	if !given(v) {
		return ""
	}
	u := l.parseURL(v, name, "http", "https")
	if u == nil {
		return ""
	}
	if u.User != nil {
		l.Error(v.Pos, name+" holds a user name or password, which would reach the nodes' logs", "remove it; the login of a registry or mirror goes under its own host in registries")
		return ""
	}
	return strings.TrimRight(u.String(), "/")
}

// artifactsURL warns of the address that a web server prints when it starts.
func (l *loader) artifactsURL(v *spec.Value) string {
	text := l.baseURL(v, "artifacts.url")
	if u, err := url.Parse(text); err == nil {
		// A name gives the zero address, which is neither loopback nor unspecified.
		if ip, _ := netip.ParseAddr(u.Hostname()); ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(u.Hostname(), "localhost") {
			l.Warn(v.Pos, "on a node, "+u.Hostname()+" is the node itself", "use an address at which the nodes reach your web server")
		}
	}
	return text
}

func (l *loader) proxy(v *spec.Value) spec.Proxy {
	read := func(key string) spec.Secret {
		value := v.Get(key)
		if !given(value) || value.Text == "" || l.parseURL(value, "proxy."+key, "http", "https", "socks5", "socks5h") == nil {
			return ""
		}
		return spec.Secret(value.Text)
	}
	proxy := spec.Proxy{HTTP: read("http"), HTTPS: read("https")}
	for _, item := range items(v.Get("noProxy")) {
		// People paste the NO_PROXY variable whole.
		for entry := range strings.SplitSeq(item.Text, ",") {
			if entry = strings.TrimSpace(entry); noProxyForm.MatchString(entry) {
				proxy.NoProxy = append(proxy.NoProxy, entry)
			} else if entry != "" {
				l.Error(item.Pos, "an entry of proxy.noProxy is not a host, a domain or a range", "write it as host.example.com, .example.com or 192.0.2.0/24")
			}
		}
	}
	return proxy
}

var (
	noProxyForm = regexp.MustCompile(`^[A-Za-z0-9*.:_\[\]-]+(/[0-9]{1,3})?$`)
	passwordRef = regexp.MustCompile(`^(env:[A-Za-z_][A-Za-z0-9_]*|file:.+)$`)
)

// everyRegistry is containerd's name for the registries that have no entry of their own.
const everyRegistry = "_default"

func (l *loader) registries(v *spec.Value) []spec.Registry {
	var registries []spec.Registry
	seen := map[string]spec.Pos{}
	for _, f := range fields(v) {
		r := spec.Registry{Host: strings.ToLower(f.Key), Username: textOr(f.Value.Get("username"), ""), Pos: f.Pos}
		if _, _, ok := hostPort(r.Host); !ok && r.Host != everyRegistry {
			l.Error(f.Pos, "a key of registries is not a host", "write it as registry.example.com or registry.example.com:5000, without a scheme or a path, or use "+everyRegistry)
			continue
		}
		if first, ok := seen[r.Host]; ok {
			l.Error(f.Pos, fmt.Sprintf("the registry %s is already on line %d", r.Host, first.Line), "keep one of them")
			continue
		}
		seen[r.Host] = f.Pos
		for _, item := range items(f.Value.Get("mirrors")) {
			if mirror := l.baseURL(item, "the mirror"); mirror != "" {
				r.Mirrors = append(r.Mirrors, mirror)
			}
		}
		skip := f.Value.Get("skipVerify")
		if r.SkipVerify = boolOr(skip, false); r.SkipVerify && r.Host == everyRegistry {
			l.Error(skip.Pos, "skipVerify under "+everyRegistry+" would hold for every registry", "put it under the host that it is for")
		} else if r.SkipVerify {
			l.Warn(skip.Pos, "whoever is on the way to "+r.Host+" can replace its images and read its login", "put its CA under trustedCAs instead, if you can")
		}
		l.login(r, f.Value.Get("username"), f.Value.Get("password"))
		registries = append(registries, r)
	}
	slices.SortFunc(registries, func(a, b spec.Registry) int { return cmp.Compare(a.Host, b.Host) })
	return registries
}

func (l *loader) login(r spec.Registry, username, password *spec.Value) {
	switch {
	case username == nil && password == nil, refused(username), refused(password):
	case r.Host == everyRegistry:
		l.Error(r.Pos, "a login under "+everyRegistry+" would be sent to every registry", "put it under the host that it is for")
	case r.Username == "" || password == nil:
		l.Error(r.Pos, "the registry "+r.Host+" has only one of username and password", "give both or neither")
	case !passwordRef.MatchString(password.Text):
		l.Error(password.Pos, "a password does not belong in the cluster file", "write env:VARIABLE or file:PATH, and keep the password there")
	default:
		l.passwords[r.Host] = password
	}
}

// WithPasswords returns the cluster with the registries' passwords and the bucket's keys, read from the environment and
// from files. Only generating needs them.
func (f *File) WithPasswords() (*spec.Cluster, spec.Findings) {
	l := &loader{dir: f.dir, read: map[string][]byte{}}
	cluster := *f.Cluster
	cluster.Registries = slices.Clone(cluster.Registries)
	for i, r := range cluster.Registries {
		if ref, ok := f.passwords[r.Host]; ok {
			cluster.Registries[i].Password = l.password(ref)
		}
	}
	var found spec.Findings
	cluster.Etcd.Snapshots.S3, found = f.S3()
	return &cluster, append(l.Findings, found...)
}

func (l *loader) password(ref *spec.Value) spec.Secret {
	kind, name, _ := strings.Cut(ref.Text, ":")
	place, password := "the variable "+name, os.Getenv(name)
	if kind == "file" {
		data, ok := l.readFile(name, ref.Pos)
		if !ok {
			return ""
		}
		text, _ := textfile.Decode(data) // a fault is reported below, without the byte of the password that it quotes
		place, password = "the file "+quote(name), strings.TrimRight(string(text), "\n")
	}
	switch {
	case password == "":
		l.Error(ref.Pos, place+" holds no password", "put the password in it")
	case !utf8.ValidString(password) || strings.ContainsRune(password, 0):
		l.Error(ref.Pos, place+" holds bytes that are not text", "put the password in it as UTF-8")
	}
	return spec.Secret(password)
}
