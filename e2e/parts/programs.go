package parts

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A program is built from a module in e2e/tools, whose go.mod pins it. The module's folder is NAME,
// or NAME-MINOR for a program of which the lab runs several releases.
type program struct {
	name     string
	minor    string            // such as 3.7
	arch     string            // empty for the host's
	module   string            // the requirement that gives the version
	revision string            // stands in for the version of the lab's own code
	binaries map[string]string // file name to package
	tags     string
	ldflags  string   // VERSION and MINOR are replaced
	cgo      []string // Debian packages of the C libraries that it links
}

const cniPackages = "github.com/containernetworking/plugins/plugins/"

var (
	kubernetes = program{
		name:   "kubernetes",
		module: "k8s.io/kubernetes",
		binaries: map[string]string{
			"kube-apiserver":          "k8s.io/kubernetes/cmd/kube-apiserver",
			"kube-controller-manager": "k8s.io/kubernetes/cmd/kube-controller-manager",
			"kube-scheduler":          "k8s.io/kubernetes/cmd/kube-scheduler",
			"kube-proxy":              "k8s.io/kubernetes/cmd/kube-proxy",
			"kubelet":                 "k8s.io/kubernetes/cmd/kubelet",
			"kubectl":                 "k8s.io/kubernetes/cmd/kubectl",
		},
		ldflags: "-X k8s.io/component-base/version.gitVersion=vVERSION " +
			"-X k8s.io/component-base/version.gitMajor=1 -X k8s.io/component-base/version.gitMinor=MINOR",
	}
	etcd = program{
		name:   "etcd",
		module: "go.etcd.io/etcd/server/v3",
		binaries: map[string]string{
			"etcd":    "go.etcd.io/etcd/server/v3",
			"etcdctl": "go.etcd.io/etcd/etcdctl/v3",
			"etcdutl": "go.etcd.io/etcd/etcdutl/v3",
		},
	}
	containerd = program{
		name:   "containerd",
		module: "github.com/containerd/containerd/v2",
		binaries: map[string]string{
			"containerd":              "github.com/containerd/containerd/v2/cmd/containerd",
			"containerd-shim-runc-v2": "github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2",
			"ctr":                     "github.com/containerd/containerd/v2/cmd/ctr",
		},
		tags:    "no_btrfs,no_devmapper,no_zfs",
		ldflags: "-X github.com/containerd/containerd/v2/version.Version=vVERSION",
	}
	runc = program{
		name:     "runc",
		module:   "github.com/opencontainers/runc",
		binaries: map[string]string{"runc": "github.com/opencontainers/runc"},
		tags:     "seccomp,netgo,osusergo",
		ldflags:  "-linkmode external -extldflags -static",
		cgo:      []string{"libseccomp-dev"},
	}
	cni = program{
		name:   "cni",
		module: "github.com/containernetworking/plugins",
		binaries: map[string]string{
			"bridge":      cniPackages + "main/bridge",
			"loopback":    cniPackages + "main/loopback",
			"ptp":         cniPackages + "main/ptp",
			"host-local":  cniPackages + "ipam/host-local",
			"bandwidth":   cniPackages + "meta/bandwidth",
			"firewall":    cniPackages + "meta/firewall",
			"host-device": cniPackages + "main/host-device",
			"ipvlan":      cniPackages + "main/ipvlan",
			"macvlan":     cniPackages + "main/macvlan",
			"sbr":         cniPackages + "meta/sbr",
			"static":      cniPackages + "ipam/static",
			"tuning":      cniPackages + "meta/tuning",
			"vlan":        cniPackages + "main/vlan",
			"portmap":     cniPackages + "meta/portmap",
		},
	}
	coreDNS = program{
		name:     "coredns",
		module:   "github.com/coredns/coredns",
		binaries: map[string]string{"coredns": "."},
	}
	enforcer = program{
		name:     "kube-network-policies",
		module:   "sigs.k8s.io/kube-network-policies",
		binaries: map[string]string{"netpol": "sigs.k8s.io/kube-network-policies/cmd/kube-network-policies/standard"},
	}
	ignition = program{
		name:     "ignition",
		module:   "github.com/coreos/ignition/v2",
		binaries: map[string]string{"ignition": "github.com/coreos/ignition/v2/internal"},
		ldflags:  "-X github.com/coreos/ignition/v2/internal/distro.selinuxRelabel=false",
		cgo:      []string{"libblkid-dev"},
	}
	workload = program{
		name:     "workload",
		revision: "4", // raise it with each change to e2e/tools/workload
		binaries: map[string]string{"pause": "./pause", "workload": "./workload"},
	}
)

// Etcd returns a folder that holds the etcd, etcdctl and etcdutl that go with KubernetesVersion.
func Etcd(ctx context.Context) (string, error) {
	return etcd.at(Profile(KubernetesVersion).Etcd).build(ctx)
}

// Runc returns the path of a static runc.
func Runc(ctx context.Context) (string, error) {
	dir, err := runc.build(ctx)
	return filepath.Join(dir, "runc"), err
}

// Ignition returns the path of Ignition, built to work without SELinux.
func Ignition(ctx context.Context) (string, error) {
	dir, err := ignition.build(ctx)
	return filepath.Join(dir, "ignition"), err
}

// at returns the program as built from the module for a release, such as 3.7.4.
func (p program) at(version string) program {
	p.minor = version[:strings.LastIndex(version, ".")]
	return p
}

// on returns the program as built for an architecture.
func (p program) on(arch string) program {
	if p.arch = arch; arch == runtime.GOARCH {
		p.arch = ""
	}
	return p
}

// only leaves out the other binaries.
func (p program) only(names ...string) program {
	p.binaries = maps.Clone(p.binaries)
	maps.DeleteFunc(p.binaries, func(name, _ string) bool { return !slices.Contains(names, name) })
	return p
}

// dashed joins the parts of a name that are not empty.
func dashed(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
}

func (p program) source() (string, error) {
	root, err := Checkout()
	return filepath.Join(root, "e2e", "tools", dashed(p.name, p.minor)), err
}

func (p program) version() (string, error) {
	if p.revision != "" {
		return p.revision, nil
	}
	source, err := p.source()
	if err != nil {
		return "", err
	}
	path := filepath.Join(source, "go.mod")
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		words := strings.Fields(strings.TrimPrefix(line, "require "))
		if len(words) >= 2 && words[0] == p.module {
			return strings.TrimPrefix(words[1], "v"), nil
		}
	}
	return "", fmt.Errorf("%s does not require %s", path, p.module)
}

func (p program) build(ctx context.Context) (string, error) {
	version, err := p.version()
	if err != nil {
		return "", err
	}
	return cached(dashed(p.name, version, p.arch), func(dir string) error {
		if len(p.cgo) > 0 {
			if err := Install(ctx, slices.Concat(p.cgo, []string{"gcc", "libc6-dev", "pkg-config"})...); err != nil {
				return err
			}
		}
		return p.compile(ctx, dir, "build")
	})
}

// compile puts the binaries into a folder, with a command of go's that takes the flags of "go build".
func (p program) compile(ctx context.Context, dir string, command ...string) error {
	source, err := p.source()
	if err != nil {
		return err
	}
	version, err := p.version()
	if err != nil {
		return err
	}
	cgo := "CGO_ENABLED=0"
	if len(p.cgo) > 0 {
		cgo = "CGO_ENABLED=1"
	}
	_, minor, _ := strings.Cut(p.minor, ".")
	ldflags := "-s -w " + strings.NewReplacer("VERSION", version, "MINOR", minor).Replace(p.ldflags)
	for name, pkg := range p.binaries {
		// Without debugging data, and with a lazier garbage collector, the compiler is faster.
		cmd := exec.CommandContext(ctx, "go", slices.Concat(command, []string{
			"-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-tags", p.tags, "-ldflags", ldflags, "-o", filepath.Join(dir, name), pkg,
		})...)
		cmd.Dir = source
		cmd.Env = append(os.Environ(), cgo, "GOWORK=off", "GOGC=400", "GOARCH="+p.arch)
		if err := run(cmd); err != nil {
			return err
		}
	}
	return nil
}

// moduleDir returns the folder in which Go keeps the source of a program that has been built.
func (p program) moduleDir(ctx context.Context) (string, error) {
	source, err := p.source()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "sh", "-ec", `go mod download "$1"; go list -m -f '{{.Dir}}' "$1"`, "sh", p.module)
	cmd.Dir, cmd.Env, cmd.Stderr = source, append(os.Environ(), "GOWORK=off"), os.Stderr
	dir, err := cmd.Output()
	return strings.TrimSpace(string(dir)), err
}
