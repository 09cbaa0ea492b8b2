package encode

import (
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A config's SSH keys are held until firstboot has heard from the cluster which of them still count. The hold also
// ends by itself, with no help from firstboot, since a node that hears nothing is one that people need to log in to.

func (in Input) holdsKeys() bool { return len(in.Plan.Machine.SSHKeys) > 0 }

func holdFile() plan.File { return textFile(plan.SSHHoldPath, "PubkeyAuthentication no\n") }

// holdUnit has no condition, since cloud-init may start it before it writes the file.
var holdUnit = plan.Unit{Name: "rekindle-ssh.service", Enabled: true, Content: `[Unit]
Description=Rekindle: let the config's SSH keys in

[Service]
ExecStart=/bin/sh -c 'sleep 180; rm ` + plan.SSHHoldPath + ` 2>/dev/null && systemctl try-reload-or-restart ` + strings.Join(plan.SSHUnits, " ") + `; true'

[Install]
WantedBy=multi-user.target
`}

// holdCommand is for cloud-init's first stage, since its last may never come. systemd-run would wait there for D-Bus, which waits for that stage.
var holdCommand = []string{"sh", "-c", `printf %s "$1" >"/run/systemd/system/$0" && systemctl start --no-block "$0"`, holdUnit.Name, holdUnit.Content}
