package planner

import "github.com/rekindle-k8s/rekindle/internal/plan"

// DetachedUnit returns the unit that obtains a plan which its config has no room for. The digest is
// that of the encrypted plan, so the unit cannot be part of it.
func DetachedUnit(p *plan.Plan, digest string) plan.Unit {
	return plan.Unit{Name: plan.DetachedUnit, Enabled: true, Content: unitText(
		section{"Unit", []string{
			"Description=Rekindle: obtain the node's plan", "ConditionPathExists=!" + plan.EnvelopePath,
			"Wants=" + plan.FetchUnit, "After=" + plan.FetchUnit, "Before=" + plan.FirstbootUnit, "StartLimitIntervalSec=0",
		}},
		section{"Service", []string{
			"Type=oneshot",
			consolesVariable,
			"EnvironmentFile=" + fetchEnvPath,
			`ExecStart=/usr/bin/env "REKINDLE_WHAT=its plan" REKINDLE_DIGEST=` + digest + " REKINDLE_TARGET=" + plan.DetachedPath + " /bin/sh " + fetchScriptPath,
			"ExecStart=" + p.Host.BinDir + "/firstboot attach-plan",
			"Restart=on-failure",
			"RestartSec=1",
			"SyslogIdentifier=rekindle-fetch",
			"StandardOutput=journal+console",
			"StandardError=journal+console",
		}},
		section{"Install", []string{"WantedBy=multi-user.target"}},
	)}
}
