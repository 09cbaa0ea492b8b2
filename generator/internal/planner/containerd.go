package planner

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	containerdSocket     = "/run/containerd/containerd.sock"
	containerdConfigPath = "/etc/containerd/config.toml"
	registryHostsDir     = "/etc/containerd/certs.d"
	containerdFormat     = 3

	imagesPlugin  = "io.containerd.cri.v1.images"
	runtimePlugin = "io.containerd.cri.v1.runtime"
)

func (n node) containerdFiles() ([]plan.File, error) {
	registry := document.Map{"config_path": registryHostsDir}
	if passwords := registryPasswords(n.cluster.Registries); len(passwords) > 0 {
		registry["configs"] = passwords
	}
	config := document.Map{
		"version": containerdFormat,
		"imports": []any{"/etc/containerd/conf.d/*.toml"},
		"plugins": document.Map{
			imagesPlugin: document.Map{
				"pinned_images": document.Map{"sandbox": n.release.PauseImage()},
				"registry":      registry,
				// The other way to pull ignores passwords, so this keeps one behaviour with and without.
				"use_local_image_pull": true,
			},
			runtimePlugin: document.Map{
				"cni": document.Map{"bin_dirs": []any{plan.CNIBinDir}, "conf_dir": plan.CNIConfDir},
				"containerd": document.Map{"runtimes": document.Map{"runc": document.Map{
					"runtime_type": "io.containerd.runc.v2",
					"options":      document.Map{"SystemdCgroup": true},
				}}},
			},
		},
	}
	user, err := n.userContainerd()
	if err != nil {
		return nil, err
	}
	config = document.Merge(config, user, document.Replace)
	newFile := publicFile
	if document.Lookup(config, "plugins", imagesPlugin, "registry", "configs") != nil {
		newFile = secretFile
	}
	text, err := toml.Marshal(config)
	if err != nil {
		return nil, fmt.Errorf("writing containerd's config: %w", err)
	}
	files := []plan.File{newFile(containerdConfigPath, string(text))}
	files = append(files, n.hostsFiles()...)
	if proxy := n.proxy(); proxy != (plan.Proxy{}) {
		files = append(files, secretFile(proxyEnvPath, environment([]variable{
			{"HTTP_PROXY", proxy.HTTP}, {"HTTPS_PROXY", proxy.HTTPS}, {"NO_PROXY", proxy.NoProxy},
		})))
	}
	return files, nil
}

func (n node) userContainerd() (document.Map, error) {
	user := document.Map{}
	if toml.Unmarshal([]byte(n.Containerd.Text), &user) != nil {
		// The parser's message is left out, since it could quote a password.
		return nil, errors.New("containerd is not valid TOML")
	}
	return user, nil
}

// noRegistry stands in for the registry itself on an offline node. containerd gives the registry's
// own name every capability, so it takes another name to have one that is never pulled from.
const noRegistry = "server = 'https://offline.invalid'\ncapabilities = ['push']\n\n"

func (n node) hostsFiles() []plan.File {
	const others = "_default"
	var files []plan.File
	offline, hasOthers, start := n.cluster.Artifacts.Offline, false, ""
	if offline {
		start = noRegistry
	}
	add := func(r spec.Registry) {
		own := ""
		if r.SkipVerify {
			own = "skip_verify = true\n\n"
		}
		files = append(files, publicFile(registryHostsDir+"/"+r.Host+"/hosts.toml", start+own+hostsFile(r, n.cluster.Registries)))
	}
	for _, r := range n.cluster.Registries {
		if len(r.Mirrors) == 0 && r.SkipVerify {
			// A file of its own hides the one for all others.
			if i := slices.IndexFunc(n.cluster.Registries, func(o spec.Registry) bool { return o.Host == others }); i >= 0 {
				r.Mirrors = n.cluster.Registries[i].Mirrors
			}
		}
		if len(r.Mirrors) > 0 || r.SkipVerify {
			add(r)
			hasOthers = hasOthers || r.Host == others
		}
	}
	if offline && !hasOthers {
		add(spec.Registry{Host: others})
	}
	return files
}

// hostsFile lists the mirrors, which containerd tries in the order of their tables and before the
// registry itself. It is put together by hand because a TOML encoder sorts the tables.
func hostsFile(r spec.Registry, all []spec.Registry) string {
	var tables []string
	for _, mirror := range r.Mirrors {
		// A JSON string is a TOML string too, and encoding one cannot fail.
		key, _ := json.Marshal(mirror)
		table := "[host." + string(key) + "]\ncapabilities = ['pull', 'resolve']\n"
		// containerd appends /v2, unless it is told that the path is complete.
		u, _ := url.Parse(mirror) // the loader has parsed it
		if strings.Contains(u.Path+"/", "/v2/") {
			table += "override_path = true\n"
		}
		if slices.ContainsFunc(all, func(host spec.Registry) bool { return host.SkipVerify && strings.EqualFold(host.Host, u.Host) }) {
			table += "skip_verify = true\n"
		}
		tables = append(tables, table)
	}
	return strings.Join(tables, "\n")
}

// registryPasswords returns the logins by the host that containerd calls, so a registry's password
// never goes to its mirrors. containerd calls this setting deprecated, but has no other that works
// for a mirror and for the pause image.
func registryPasswords(registries []spec.Registry) document.Map {
	configs := document.Map{}
	for _, r := range registries {
		if r.Username == "" {
			continue
		}
		host := r.Host
		if host == "docker.io" {
			host = "registry-1.docker.io"
		}
		configs[host] = document.Map{"auth": document.Map{"username": r.Username, "password": string(r.Password)}}
	}
	return configs
}
