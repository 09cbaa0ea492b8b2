package bmc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator"
)

// ipmiBMC speaks IPMI 2.0, by way of ipmitool.
type ipmiBMC struct{ generator.BMC }

func (b ipmiBMC) run(ctx context.Context, command ...string) (string, error) {
	password, err := b.Password()
	if err != nil {
		return "", err
	}
	// The password is in no argument, where every user of this computer could read it.
	args := []string{"-I", "lanplus", "-H", b.Address.Hostname(), "-p", cmp.Or(b.Address.Port(), "623"), "-U", b.User, "-E", "-N", "1", "-R", "3"}
	cmd := exec.CommandContext(ctx, "ipmitool", append(args, command...)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), "IPMITOOL_PASSWORD="+password), &stderr
	output, err := cmd.Output()
	said := strings.Join(strings.Fields(stderr.String()), " ")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("IPMI needs the program ipmitool on this computer; install it")
	case err != nil && strings.Contains(said, "Unable to establish"):
		return "", errors.New("it does not answer, or refuses the login; check its address, user and password, and that IPMI over LAN is on")
	case err != nil:
		return "", fmt.Errorf("ipmitool %s: %w: %s", strings.Join(command, " "), cmp.Or(ctx.Err(), err), said)
	}
	return strings.TrimSpace(string(output)), nil
}

func (b ipmiBMC) powered(ctx context.Context) (bool, error) {
	switch said, err := b.run(ctx, "chassis", "power", "status"); {
	case err != nil, strings.HasSuffix(said, " is off"):
		return false, err
	case strings.HasSuffix(said, " is on"):
		return true, nil
	default:
		return false, fmt.Errorf("ipmitool gives the power as %q", said)
	}
}

func (b ipmiBMC) identify(ctx context.Context) (id Identity, err error) {
	if id.On, err = b.powered(ctx); err != nil {
		return id, err
	}
	// This is Get System GUID, which a controller need not know. It then answers with a code.
	guid, err := b.run(ctx, "raw", "0x06", "0x37")
	if err != nil && !strings.Contains(err.Error(), "rsp=0x") {
		return id, err
	}
	id.UUID = ParseUUID(guid)
	return id, nil
}

func (b ipmiBMC) setPower(ctx context.Context, on bool) error {
	_, err := b.run(ctx, "chassis", "power", map[bool]string{true: "on", false: "off"}[on])
	return err
}

// netbootOnce is Set System Boot Options, for the boot flags.
func (b ipmiBMC) netbootOnce(ctx context.Context) error {
	flags := "0xa0" // valid, for the next boot only, by UEFI
	if b.BIOS {
		flags = "0x80"
	}
	const pxe = "0x04"
	_, err := b.run(ctx, "raw", "0x00", "0x08", "0x05", flags, pxe, "0x00", "0x00", "0x00")
	return err
}
