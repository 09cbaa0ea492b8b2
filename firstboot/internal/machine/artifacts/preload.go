package artifacts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpproxy"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Preload bakes a template. It leaves what a node's own installation would, receipts included, so
// that a node made from the template copies and hashes nothing.
type Preload struct {
	// From are artifacts folders, as paths or URLs, in the order to try.
	From []string
	// Root is where the template's file system is mounted.
	Root string
	// OS may be empty. Arch is named as in a cluster file.
	OS, Arch string
	Progress io.Writer
}

// identityPaths exist only on a machine that has been given a config or has joined a cluster.
var identityPaths = []string{plan.IdentityPath, plan.EnvelopePath, plan.IssuedDir, plan.KubeletCertDir, plan.EtcdDataDir}

// Run can be repeated, and then does only what is missing.
func (p Preload) Run(ctx context.Context) (err error) {
	if p.Root, err = filepath.Abs(p.Root); err == nil {
		p.Root, err = filepath.EvalSymlinks(p.Root)
	}
	if err != nil {
		return fmt.Errorf("the template's root: %w", err)
	}
	for _, path := range identityPaths {
		if _, err := os.Lstat(p.at(path)); err == nil {
			return fmt.Errorf("%s exists, so this machine has been a node, and every clone would have its keys; start from an image that never booted with a Rekindle config", p.at(path))
		} else if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w; run this as root", err)
		}
	}
	from, err := p.sources()
	if err != nil {
		return err
	}
	defer from.client.CloseIdleConnections()
	list, err := readList(ctx, from)
	if err != nil {
		return err
	}
	t, err := p.choose(list.Templates)
	if err != nil {
		return err
	}
	from.offline = list.Offline
	for _, dir := range []string{t.BinDir, plan.CNIBinDir, plan.ReceiptsDir, plan.CacheDir, plan.ImagesDir, containerdRoot} {
		if err := p.checkInside(dir); err != nil {
			return err
		}
	}
	if err := p.install(ctx, from, t); err != nil {
		return err
	}
	return p.bakeImages(ctx, from, t)
}

func (p Preload) at(path string) string { return filepath.Join(p.Root, path) }

func (p Preload) say(format string, args ...any) { fmt.Fprintf(p.Progress, format+"\n", args...) }

// checkInside refuses a link that would lead from a mounted template to this machine's own files.
func (p Preload) checkInside(dir string) error {
	for path := p.at(dir); path != p.Root; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		resolved, err := filepath.EvalSymlinks(path)
		if rel, _ := filepath.Rel(p.Root, resolved); err != nil || !filepath.IsLocal(rel) {
			return fmt.Errorf("%s is reached by a link that leads nowhere or out of %s; run this on the template itself, or in a chroot", dir, p.Root)
		}
		break
	}
	return nil
}

func (p Preload) sources() (*sources, error) {
	env := httpproxy.FromEnvironment()
	s := newSources(plan.Sources{Proxy: plan.Proxy{HTTP: env.HTTPProxy, HTTPS: env.HTTPSProxy, NoProxy: env.NoProxy}}, p.at(plan.CacheDir))
	s.seed = nil
	for _, from := range p.From {
		if !strings.HasPrefix(from, "http://") && !strings.HasPrefix(from, "https://") {
			var err error
			if from, err = filepath.Abs(from); err != nil {
				return nil, err
			}
		}
		s.mirrors = append(s.mirrors, strings.TrimRight(from, "/"))
	}
	return s, nil
}

func readList(ctx context.Context, from *sources) (list plan.Preload, err error) {
	err = first(ctx, from.onMirrors(plan.PreloadName), func(body io.Reader) error {
		list = plan.Preload{}
		switch err := json.NewDecoder(io.LimitReader(body, 16<<20)).Decode(&list); {
		case list.Format > plan.PreloadFormat:
			return errors.New("it needs a newer firstboot")
		case err != nil || list.Format < 1 || len(list.Templates) == 0 || slices.ContainsFunc(list.Templates, malformed):
			return errors.New("it is damaged")
		}
		return nil
	})
	if err != nil {
		return list, fmt.Errorf("reading the list of what to bake: %w; name the artifacts folder that `rekindle generate` wrote, or its URL", err)
	}
	return list, nil
}

// malformed also keeps a list from naming a file outside the folders for programs.
func malformed(t plan.Template) bool {
	badDigest := func(d string) bool { return len(d) != 64 || strings.Trim(d, "0123456789abcdef") != "" }
	badPath := func(i plan.Install) bool {
		return !slices.Contains([]string{t.BinDir, plan.CNIBinDir}, filepath.Dir(i.Path))
	}
	return !filepath.IsAbs(t.BinDir) || filepath.Clean(t.BinDir) != t.BinDir || badDigest(t.Firstboot) ||
		slices.ContainsFunc(t.Images, func(i plan.Image) bool { return badDigest(i.SHA256) }) ||
		slices.ContainsFunc(t.Artifacts, func(a plan.Artifact) bool {
			return a.Name != filepath.Base(a.Name) || a.SHA256 != "" && badDigest(a.SHA256) || len(a.Install) == 0 || slices.ContainsFunc(a.Install, badPath)
		})
}

func (p Preload) choose(templates []plan.Template) (plan.Template, error) {
	system := p.OS
	if system == "" {
		system = p.detectOS()
	}
	var have []string
	for _, t := range templates {
		if t.OS == system && t.Arch == p.Arch {
			return t, nil
		}
		have = append(have, t.OS+" on "+t.Arch)
	}
	if system == "" {
		return plan.Template{}, fmt.Errorf("%s does not say which OS this is; pass --os; the cluster has %s", p.at("/etc/os-release"), strings.Join(have, ", "))
	}
	return plan.Template{}, fmt.Errorf("no node of the cluster runs %s on %s, only %s; declare one and generate again, or pass --os and --arch", system, p.Arch, strings.Join(have, ", "))
}

// detectOS returns the template's OS as a cluster file names it.
func (p Preload) detectOS() string {
	values := map[string]string{}
	for _, path := range []string{"/usr/lib/os-release", "/etc/os-release"} { // the later one wins
		if p.checkInside(path) != nil {
			continue
		}
		text, _ := os.ReadFile(p.at(path))
		for line := range strings.Lines(string(text)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			values[key] = strings.Trim(value, `"'`)
		}
	}
	if values["ID"] == "fedora" && values["VARIANT_ID"] == "coreos" {
		return "fedora-coreos"
	}
	return values["ID"]
}

func (p Preload) install(ctx context.Context, from *sources, t plan.Template) error {
	all := append(slices.Clone(t.Artifacts), plan.Artifact{Name: "firstboot", SHA256: t.Firstboot, Install: []plan.Install{{Path: t.BinDir + "/firstboot"}}})
	in := &Installer{sources: from, receipts: p.at(plan.ReceiptsDir), root: strings.TrimSuffix(p.Root, "/")}
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	p.say("installing the programs for %s on %s", t.OS, t.Arch)
	for i, artifact := range all {
		wg.Go(func() {
			if in.installed(artifact) {
				return
			}
			if err := in.install(ctx, artifact); err != nil {
				errs[i] = fmt.Errorf("installing %s: %w", artifact.Name, err)
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w\nrun `rekindle fetch` and `rekindle generate`, then this again: what is installed is kept", err)
	}
	return nil
}
