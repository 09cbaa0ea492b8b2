package planner

import (
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// trustUnit adds trustedCAs to the system's store, for programs other than Rekindle's.
const trustUnit = "rekindle-trust.service"

// consolesVariable lets the fetch script find the consoles that systemd does not write to.
const consolesVariable = "Environment=REKINDLE_CONSOLES=" + plan.ConsolesPath

const proxyVariables = "HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy"

// units returns Rekindle's own units.
func (n node) units() []plan.Unit {
	units := []plan.Unit{fetchUnit(), n.firstbootUnit(), n.balancerUnit(), n.containerdUnit()}
	for _, c := range n.components() {
		units = append(units, n.componentUnit(c))
	}
	if len(n.TrustedCAs) > 0 {
		units = append(units, plan.Unit{Name: trustUnit, Content: unitText(
			section{"Unit", []string{"Description=Rekindle: add trustedCAs to the system's store"}},
			section{"Service", []string{"Type=oneshot", "RemainAfterExit=yes", "ExecStart=/usr/bin/env " + n.os.UpdateTrust}},
		)})
	}
	return units
}

// fetchUnit does not wait for network-online.target, which any unplugged link can hold up: the
// script tries until the one link that it needs is up.
func fetchUnit() plan.Unit {
	return plan.Unit{Name: plan.FetchUnit, Content: unitText(
		section{"Unit", []string{"Description=Rekindle: obtain firstboot", "After=network.target", "StartLimitIntervalSec=0"}},
		section{"Service", []string{
			"Type=oneshot",
			consolesVariable,
			"EnvironmentFile=" + fetchEnvPath,
			"ExecStart=/bin/sh " + fetchScriptPath,
			"Restart=on-failure",
			"RestartSec=1",
			"SyslogIdentifier=rekindle-fetch",
			"StandardOutput=journal+console",
			"StandardError=journal+console",
		}},
	)}
}

// daemon returns what all long-running units have in common.
func (n node) daemon(description, command string) (unit, service section) {
	// The order keeps the network up until the unit has stopped.
	unit = section{"Unit", []string{"Description=" + description, "After=network.target", "StartLimitIntervalSec=0"}}
	service = section{"Service", []string{"Type=exec", "ExecStart=" + command, "Restart=always", "RestartSec=1"}}
	path := "/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
	if !strings.HasPrefix(n.os.BinDir, "/usr/local/") {
		path = "/usr/local/bin:" + path
	}
	service.set("Environment", "PATH="+n.os.BinDir+":"+path)
	if len(n.TrustedCAs) > 0 {
		service.set("Environment", "SSL_CERT_DIR="+strings.Join(n.certDirs(), ":"))
	}
	return unit, service
}

// certDirs are read by Go programs beside the system's bundle, so nothing has to wait for trustUnit.
func (n node) certDirs() []string {
	if len(n.TrustedCAs) == 0 {
		return nil
	}
	return []string{trustedCAsDir, "/etc/ssl/certs", "/etc/pki/tls/certs"}
}

func (n node) firstbootUnit() plan.Unit {
	unit, service := n.daemon("Rekindle: join the cluster and look after this node", n.program("firstboot")+" run")
	// Not Requires: if the fetch is killed, this unit must fail and retry rather than be dropped.
	unit.set("Wants", plan.FetchUnit)
	unit.set("After", plan.FetchUnit)
	if len(n.TrustedCAs) > 0 {
		unit.set("Wants", trustUnit)
	}
	service.set("UnsetEnvironment", proxyVariables)
	service.set("StandardOutput", "journal+console")
	service.set("StandardError", "journal+console")
	service.set("OOMScoreAdjust", "-998")
	protect(&service, plan.FirstbootUnit)
	install := section{"Install", []string{"WantedBy=multi-user.target"}}
	return plan.Unit{Name: plan.FirstbootUnit, Content: unitText(unit, service, install), Enabled: true}
}

func (n node) balancerUnit() plan.Unit {
	unit, service := n.daemon("Rekindle: balance calls over the API servers", n.program("firstboot")+" balancer")
	service.set("UnsetEnvironment", proxyVariables)
	service.set("OOMScoreAdjust", "-999")
	return plan.Unit{Name: plan.BalancerUnit, Content: unitText(unit, service), Reads: n.certDirs()}
}

func (n node) containerdUnit() plan.Unit {
	unit, service := n.daemon("containerd", n.program("containerd")+" --config="+containerdConfigPath)
	unit.set("RequiresMountsFor", "/var/lib/containerd")
	n.needDisks(&unit, plan.ContainerdUnit)
	if n.proxy() != (plan.Proxy{}) {
		service.set("EnvironmentFile", proxyEnvPath)
	}
	// Containers outlive a restart of the daemon.
	service.set("KillMode", "process")
	service.set("Delegate", "yes")
	service.set("TasksMax", "infinity")
	service.set("LimitNPROC", "infinity")
	service.set("OOMScoreAdjust", "-999")
	reads := append(n.certDirs(), n.program("containerd"), containerdConfigPath, proxyEnvPath)
	return plan.Unit{Name: plan.ContainerdUnit, Content: unitText(unit, service), Reads: reads}
}

func (n node) componentUnit(c component) plan.Unit {
	command := c.command(n)
	reads := append(n.certDirs(), n.program(c.program))
	for _, f := range command {
		reads = append(reads, plan.PathsIn(f.value)...)
	}
	unit, service := n.daemon(c.description, commandLine(n.program(c.program), command))
	service.set("UnsetEnvironment", proxyVariables)
	if c.dataDir != "" {
		unit.set("RequiresMountsFor", c.dataDir)
		reads = append(reads, c.dataDir)
	}
	n.needDisks(&unit, c.unit)
	if c.envFile != "" {
		service.set("EnvironmentFile", c.envFile)
	}
	if n.Pool != nil {
		service.set("EnvironmentFile", plan.CloneEnvPath)
	}
	if c.oomScore != 0 {
		service.set("OOMScoreAdjust", strconv.Itoa(c.oomScore))
	}
	protect(&service, c.unit)
	if c.unit == plan.APIServerUnit {
		service.set("LogsDirectory", auditLogDir)
	}
	if c.unit == plan.APIServerUnit && n.Has(spec.EtcdMember) {
		// At shutdown it stops first, since without etcd that takes it a minute.
		unit.set("After", plan.EtcdUnit)
	}
	if c.unit == plan.KubeletUnit {
		// The kubelet complains every few seconds if the folder is missing.
		service.set("ConfigurationDirectory", staticPodDir)
	}
	return plan.Unit{Name: c.unit, Content: unitText(unit, service), Reads: reads}
}

// needDisks keeps systemd from starting a unit again on the root disk, once firstboot's mount is gone.
func (n node) needDisks(unit *section, name string) {
	switch {
	case name == plan.EtcdUnit && n.EtcdDisk != nil:
		unit.set("AssertPathIsMountPoint", plan.EtcdDir)
	case name == plan.KubeletUnit || name == plan.ContainerdUnit:
		for _, d := range n.Disks {
			unit.set("AssertPathIsMountPoint", d.Mount)
		}
	}
}
