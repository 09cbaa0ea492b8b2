package encode

import (
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A config's SSH keys are held until firstboot has heard from the cluster which of them still count. The hold also
// ends by itself, with no help from firstboot, since a node that hears nothing is one that people need to log in to.

const holdSeconds = "180"

func (in Input) holdsKeys() bool { return len(in.Plan.Machine.SSHKeys) > 0 }

func holdFile() plan.File { return textFile(plan.SSHHoldPath, "PubkeyAuthentication no\n") }

// endHold is a shell's command line.
var endHold = "if rm " + plan.SSHHoldPath + " 2>/dev/null; then systemctl try-reload-or-restart " + strings.Join(plan.SSHUnits, " ") + " || true; fi"

// holdCommand is for cloud-init's first stage, since its last may never come.
func holdCommand() []string {
	return []string{"systemd-run", "--no-block", "--on-active=" + holdSeconds, "--timer-property=AccuracySec=1", "sh", "-c", endHold}
}

func holdUnit() plan.Unit {
	return plan.Unit{Name: "rekindle-ssh.service", Enabled: true, Content: "[Unit]\nDescription=Rekindle: let the config's SSH keys in\nConditionPathExists=" + plan.SSHHoldPath +
		"\n\n[Service]\nExecStart=/bin/sh -c 'sleep " + holdSeconds + "; " + endHold + "'\n\n[Install]\nWantedBy=multi-user.target\n"}
}
