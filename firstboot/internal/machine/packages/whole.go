package packages

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
)

// This file is about the systems that are replaced whole.

// updateEngine is Flatcar's updater.
type updateEngine struct{ *runner }

var engineStatus = regexp.MustCompile(`(?m)LAST_CHECKED_TIME=([0-9]+)\n.*\nCURRENT_OP=(\S+)\nNEW_VERSION=(\S*)$`)

// stage goes by the status that the client prints every five seconds, since that also ends well when an update has failed.
func (e updateEngine) stage(ctx context.Context) ([]string, error) {
	began := time.Now()
	output, err := e.output(ctx, "update_engine_client", "-update")
	if err != nil {
		return nil, err
	}
	const see = "; see the log of update-engine"
	statuses := engineStatus.FindAllStringSubmatch(output, -1)
	if statuses == nil {
		return nil, errors.New("update_engine_client printed no status" + see)
	}
	last := statuses[len(statuses)-1]
	if last[2] == "UPDATE_STATUS_UPDATED_NEED_REBOOT" {
		return []string{"flatcar " + last[3]}, nil
	}
	if i := slices.IndexFunc(statuses, func(status []string) bool { return strings.Trim(status[3], "0.") != "" }); i >= 0 {
		return nil, errors.New("update_engine could not install " + statuses[i][3] + see)
	}
	if checked, _ := strconv.ParseInt(last[1], 10, 64); checked < began.Unix() { // one that is too long counts as never
		return nil, errors.New("update_engine has had no answer from its server" + see)
	}
	return nil, nil
}

// rollBack puts the other of the two /usr partitions first.
func (e updateEngine) rollBack(ctx context.Context) error {
	active, err := host.Run(ctx, "rootdev", "-s", "/usr")
	if err != nil {
		return err
	}
	both, err := host.Run(ctx, "cgpt", "find", "-t", "flatcar-usr")
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(strings.Fields(string(both)), func(device string) bool { return device == strings.TrimSpace(string(active)) })
	if len(others) != 1 {
		return fmt.Errorf("beside the running system there are %d partitions for /usr, and not one", len(others))
	}
	// The daemon puts the running one first again, some time after each boot.
	if err := e.run(ctx, "systemctl", "stop", "update-engine.service"); err != nil {
		return err
	}
	return e.run(ctx, "cgpt", "prioritize", others[0])
}

// ostree is Fedora CoreOS's updater. Zincati, which would drive it, cannot stage an update without rebooting.
type ostree struct{ *runner }

func (o ostree) stage(ctx context.Context) ([]string, error) {
	if err := o.run(ctx, "rpm-ostree", "upgrade", "--bypass-driver"); err != nil {
		return nil, err
	}
	output, err := host.Run(ctx, "rpm-ostree", "status", "--json")
	if err != nil {
		return nil, err
	}
	// The first is the one that boots next.
	var status struct {
		Deployments []struct {
			Booted  bool
			Version string
		}
	}
	if err := json.Unmarshal(output, &status); err != nil || len(status.Deployments) == 0 {
		return nil, errors.Join(errors.New("rpm-ostree lists no deployment"), err)
	}
	if next := status.Deployments[0]; !next.Booted {
		return []string{"fedora-coreos " + next.Version}, nil
	}
	return nil, nil
}
