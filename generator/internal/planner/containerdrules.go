package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// movedCRISettings maps keys of containerd 1's CRI plugin, which containerd 2 ignores there, to
// the plugins that have them now.
var movedCRISettings = map[string]string{
	"containerd": runtimePlugin, "cni": runtimePlugin, "enable_selinux": runtimePlugin, "enable_cdi": runtimePlugin,
	"restrict_oom_score_adj": runtimePlugin, "disable_apparmor": runtimePlugin, "device_ownership_from_security_context": runtimePlugin,
	"max_container_log_line_size": runtimePlugin, "enable_unprivileged_ports": runtimePlugin, "enable_unprivileged_icmp": runtimePlugin,
	"registry": imagesPlugin, "sandbox_image": imagesPlugin, "max_concurrent_downloads": imagesPlugin,
}

func (n node) checkContainerd(found *spec.Findings) {
	user, err := n.userContainerd()
	if err != nil || len(user) == 0 {
		return // the loader reports bad TOML
	}
	pos := n.Containerd.Pos
	if version, ok := user["version"]; ok && version != int64(containerdFormat) {
		found.Error(pos, fmt.Sprintf("containerd's config has version %d, not %v", containerdFormat, version), "write the settings for that version, and leave the version out")
	}
	for _, owned := range []struct {
		path    []string
		instead string
	}{
		{[]string{"grpc", "address"}, "remove it, since the kubelet and add-ons expect " + containerdSocket},
		{[]string{"plugins", imagesPlugin, "registry", "config_path"}, "set registries, or add files under " + registryHostsDir},
		{[]string{"plugins", imagesPlugin, "registry", "mirrors"}, "set registries"},
		{[]string{"plugins", runtimePlugin, "cni", "bin_dir"}, "list the folders in bin_dirs"},
	} {
		if document.Lookup(user, owned.path...) != nil {
			found.Error(pos, "Rekindle owns the containerd setting "+strings.Join(owned.path, "."), owned.instead)
		}
	}
	checkPluginNames(user, pos, found)
	runtimes, _ := document.Lookup(user, "plugins", runtimePlugin, "containerd", "runtimes").(document.Map)
	if name, named := document.Lookup(user, "plugins", runtimePlugin, "containerd", "default_runtime_name").(string); named && name != "runc" && runtimes[name] == nil {
		found.Error(pos, "containerd runs no pod with a default_runtime_name that is not among its runtimes", "add the runtime, or remove the name")
	}
	for key, plugin := range movedCRISettings {
		if document.Lookup(user, "plugins", "io.containerd.grpc.v1.cri", key) != nil {
			found.Error(pos, fmt.Sprintf("containerd 2 ignores %s under io.containerd.grpc.v1.cri", key), "set it under "+plugin)
		}
	}
}

// shortPluginNames are those of containerd's first config format.
var shortPluginNames = map[string]string{
	"cri": runtimePlugin + " or " + imagesPlugin, "cgroups": "io.containerd.monitor.task.v1.cgroups", "linux": runtimePlugin,
	"diff": "io.containerd.service.v1.diff-service", "opt": "io.containerd.internal.v1.opt", "scheduler": "io.containerd.gc.v1.scheduler",
	"restart": "io.containerd.monitor.container.v1.restart", "bolt": "io.containerd.metadata.v1.bolt", "nri": "io.containerd.nri.v1.nri",
	"overlayfs": "io.containerd.snapshotter.v1.overlayfs", "devmapper": "io.containerd.snapshotter.v1.devmapper",
	"zfs": "io.containerd.snapshotter.v1.zfs", "btrfs": "io.containerd.snapshotter.v1.btrfs",
}

// checkPluginNames finds names that containerd ignores or refuses: it wants four parts or more.
func checkPluginNames(user document.Map, pos spec.Pos, found *spec.Findings) {
	configured, _ := user["plugins"].(document.Map)
	names := slices.Sorted(maps.Keys(configured))
	for _, key := range []string{"disabled_plugins", "required_plugins"} {
		listed, _ := user[key].([]any)
		for _, item := range listed {
			name := fmt.Sprint(item)
			if key == "disabled_plugins" && slices.Contains([]string{"cri", "io.containerd.grpc.v1.cri", runtimePlugin, imagesPlugin}, name) {
				found.Error(pos, "the kubelet needs containerd's plugin "+name, "take it out of disabled_plugins")
			} else {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		switch present, short := shortPluginNames[name]; {
		case short:
			found.Error(pos, "containerd 2 no longer knows a plugin by the name "+name, "write "+present+", in quotes")
		case strings.Count(name, ".") < 3:
			found.Error(pos, fmt.Sprintf("containerd 2 knows no plugin %.60q", name), `write its whole name in quotes, as in [plugins."`+runtimePlugin+`"]`)
		}
	}
}
