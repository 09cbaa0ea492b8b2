package netboot

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/ignition/v2/config/validate"
	"github.com/vincent-petithory/dataurl"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Flatcar and Fedora CoreOS run from memory and install themselves. The Ignition config for that
// live system holds the node's own, and travels in an initrd: so iPXE fetches every secret, the
// live system may have any address, and Ignition needs no network.

//go:embed install.sh
var installShell []byte

const (
	liveDir     = "/etc/rekindle-install"
	liveUnit    = "rekindle-install.service"
	networkdDir = "/etc/systemd/network"
	keyfileDir  = "/etc/NetworkManager/system-connections"
)

// live is the live system of one node.
type live struct {
	node    *generator.IndexedNode
	release release
	at      urls
	// firstboot is its name among the artifacts.
	firstboot string
	// config is the node's own, and installation says which disk it goes to.
	config, installation []byte
	// declaredNetwork gives it the node's network files in place of DHCP.
	declaredNetwork bool
}

// members returns the files of its initrd, at the paths where each OS looks for them.
func (l live) members() ([]member, error) {
	network, err := l.networkFiles()
	if err != nil {
		return nil, err
	}
	config, err := l.ignition(network)
	if err != nil {
		return nil, err
	}
	if l.node.OS == flatcar {
		return []member{inMemory("usr/share/oem/config.ign", config)}, nil
	}
	members := []member{inMemory("config.ign", config)}
	// Fedora CoreOS downloads its root file system before Ignition has written anything.
	for _, file := range network {
		if path.Dir(file.Path) != keyfileDir {
			continue
		}
		content, err := contentOf(file)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", file.Path, err)
		}
		members = append(members, inMemory("etc/coreos-firstboot-network/"+path.Base(file.Path), content))
	}
	return members, nil
}

func (l live) networkFiles() ([]types.File, error) {
	if !l.declaredNetwork {
		return nil, nil
	}
	var config types.Config
	if err := json.Unmarshal(l.config, &config); err != nil {
		return nil, fmt.Errorf("reading %s: %w", l.node.Config, err)
	}
	var files []types.File
	for _, file := range config.Storage.Files {
		dir, source := path.Dir(file.Path), file.Contents.Source
		if (dir == networkdDir || dir == keyfileDir) && source != nil && strings.HasPrefix(*source, "data:") {
			files = append(files, file)
		}
	}
	return files, nil
}

func (l live) ignition(network []types.File) ([]byte, error) {
	config := types.Config{
		Ignition: types.Ignition{Version: types.MaxVersion.String()},
		Storage: types.Storage{Files: append([]types.File{
			liveFile("config.ign", l.config), liveFile(installationName, l.installation), liveFile("install.sh", installShell),
		}, network...)},
		Systemd: types.Systemd{Units: []types.Unit{{Name: liveUnit, Enabled: new(true), Contents: new(l.unit())}}},
	}
	if problems := validate.ValidateWithContext(config, nil); problems.IsFatal() {
		return nil, fmt.Errorf("validating the installer's config with Ignition: %s", problems)
	}
	return json.Marshal(config)
}

// installer returns the command, which takes the disk last. Neither goes upstream: Flatcar's checks
// the mirror's image against its built-in key, and Fedora CoreOS's copies the running system.
func (l live) installer() string {
	const config = liveDir + "/config.ign"
	if l.node.OS == flatcar {
		mirror := l.at.artifact(path.Dir(path.Dir(mirrored(l.release.payload.URL))))
		return "flatcar-install -b " + mirror + " -V " + l.release.version + " -i " + config + " -d"
	}
	return "coreos-installer install --offline --ignition-file " + config
}

// unit holds no text of a user's: host names and versions have been checked for their form.
func (l live) unit() string {
	os, _ := profiles.LookupOS(l.node.OS)
	return fmt.Sprintf(`[Unit]
Description=Rekindle: install this machine
After=network.target
SuccessAction=reboot
FailureAction=reboot

[Service]
Type=exec
Environment=REKINDLE_REPORT=%s
Environment=REKINDLE_FIRSTBOOT=%s
Environment=REKINDLE_BIN=%s
ExecStart=/usr/bin/bash %s/install.sh %s
# The kernel's log reaches the screen and the serial port alike, and shows this level when it is quiet.
StandardOutput=kmsg
SyslogLevel=err
SyslogIdentifier=rekindle-install

[Install]
WantedBy=multi-user.target
`, l.at.secret(reportName), l.at.artifact(l.firstboot), os.BinDir, liveDir, l.installer())
}

func liveFile(name string, content []byte) types.File {
	return types.File{
		Node: types.Node{Path: liveDir + "/" + name},
		FileEmbedded1: types.FileEmbedded1{
			Mode: new(0o600), Contents: types.Resource{Source: new("data:;base64," + base64.StdEncoding.EncodeToString(content))},
		},
	}
}

func contentOf(file types.File) ([]byte, error) {
	decoded, err := dataurl.DecodeString(*file.Contents.Source)
	if err != nil {
		return nil, err
	}
	if compression := file.Contents.Compression; compression == nil || *compression == "" {
		return decoded.Data, nil
	}
	plain, err := gzip.NewReader(bytes.NewReader(decoded.Data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}
