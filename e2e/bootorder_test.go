//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestBootOrder(t *testing.T) {
	c := scenario.NewBaked(t, lab.FiveNodes+`
defaults:
  units:
    - name: rename.service
      enabled: true
      content: |
        [Unit]
        Description=Rename the host, as DHCP might
        Before=rekindle-firstboot.service
        [Service]
        Type=oneshot
        ExecStart=/bin/sh -c "hostname host-$$(tr -d : </sys/class/net/eth0/address)"
        [Install]
        WantedBy=multi-user.target
`)
	c.Boot("w-1", "w-2")
	c.Waits("w-1", nodeapi.StepAPIAccess)
	c.Waits("w-2", nodeapi.StepAPIAccess)

	c.Boot("cp-3", "cp-2")
	late := time.Now().Add(time.Minute)
	c.Waits("cp-2", nodeapi.StepEtcd, "cp-1")
	c.Eventually("status shows cp-3 waiting for cp-1", func(context.Context) error {
		status := c.Try("status").Stdout
		for line := range strings.Lines(status) {
			if strings.HasPrefix(line, "cp-3") && strings.Contains(line, "cp-1") {
				return nil
			}
		}
		return errors.New(status)
	})
	c.Throughout(time.Until(late).Round(time.Second), "two of three do not found a cluster", func(context.Context) error {
		for _, name := range []string{"cp-2", "cp-3"} {
			if started := c.Exec(name, "systemctl show -P InvocationID etcd"); started != "" {
				return fmt.Errorf("%s started etcd", name)
			}
		}
		return nil
	})

	c.Boot("cp-1")
	c.Joined()
	c.Ready()
	c.Voters("cp-1", "cp-2", "cp-3")

	c.Step("names come from the cluster file alone", func(c *scenario.Cluster) {
		for _, name := range c.Names() {
			if host := c.Exec(name, "hostname"); !strings.HasPrefix(host, "host-") {
				c.T.Errorf("%s is called %s, so this shows nothing", name, host)
			}
			if found := c.Exec(name, "cat /etc/hosts /run/systemd/resolve/resolv.conf"); strings.Contains(found, "192.0.2.") {
				c.T.Errorf("%s has a way to resolve its peers: %s", name, found)
			}
		}
		pod := c.Deploy("web", 1, "w-2")[0]
		c.Must(scenario.Contains(c.Kubectl("logs", pod.Name), "serving"))
		if nodes := c.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"); nodes != strings.Join(c.Names(), " ") {
			c.T.Errorf("the Nodes are %s", nodes)
		}
	})
}
