package trial

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// System is the machine around a node's files.
type System interface {
	State(ctx context.Context, unit string) (units.State, error)
	Trouble(ctx context.Context, unit string) (string, bool)
	Failure(ctx context.Context, unit string) units.Failure
	Stop(ctx context.Context, units ...string) error
	Kill(ctx context.Context, units ...string) error
	Reload(ctx context.Context) error
	// Control gives systemctl a verb for a unit of any type, and does not wait for the job.
	Control(ctx context.Context, verb, unit string) error

	// WriteFiles returns the paths that it had to write.
	WriteFiles(context.Context, *plan.Plan) ([]string, error)
	// SaveOriginal keeps what is at a path before a plan first writes there. RemoveFile puts that
	// back, or else removes the file, and can be repeated until DropOriginal.
	SaveOriginal(path string) error
	RemoveFile(path string) error
	DropOriginal(path string) error
	Sysctl(name string) (string, error)
	SetSysctls(map[string]string) error
	BootID() (string, error)
	// Executable is the path of the program that runs.
	Executable() string
	// PostGuard sets up the trial's unit, for this boot and the next. DismissGuard removes it.
	PostGuard(ctx context.Context, firstboot string) error
	DismissGuard(ctx context.Context, firstboot string) error
}

// Machine is the real System.
type Machine struct{ *units.Manager }

// Control implements System.
func (Machine) Control(ctx context.Context, verb, unit string) error {
	_, err := host.Run(ctx, "systemctl", "--no-block", verb, "--", unit)
	return err
}

// WriteFiles implements System.
func (Machine) WriteFiles(ctx context.Context, p *plan.Plan) ([]string, error) {
	return host.WriteFiles(ctx, p)
}

// original is a hard link beside the file, so it keeps the owner and the label, and needs no space.
func original(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".rekindle-original")
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.IsDir()
}

// SaveOriginal implements System.
func (m Machine) SaveOriginal(path string) error {
	if !isFile(path) {
		return m.DropOriginal(path)
	}
	return durable.Link(path, original(path))
}

// RemoveFile implements System. A file that could never be written must not keep the node from going back.
func (Machine) RemoveFile(path string) error {
	switch {
	case isFile(original(path)):
		return durable.Link(original(path), path)
	case isFile(path):
		return durable.Remove(path)
	}
	return nil
}

// DropOriginal implements System.
func (Machine) DropOriginal(path string) error {
	if !isFile(original(path)) {
		return nil
	}
	return durable.Remove(original(path))
}

// Sysctl implements System.
func (Machine) Sysctl(name string) (string, error) { return host.Sysctl(name) }

// SetSysctls implements System.
func (Machine) SetSysctls(sysctls map[string]string) error { return host.SetSysctls(sysctls) }

// BootID implements System.
func (Machine) BootID() (string, error) { return host.BootID() }

// Executable implements System.
func (Machine) Executable() string { return "/proc/self/exe" }

var (
	guardUnit = plan.Unit{Name: plan.TrialUnit}.Path()
	guardLink = plan.Unit{Name: "multi-user.target.wants/" + plan.TrialUnit}.Path()
)

func guardProgram(firstboot string) string { return firstboot + ".good" }

// PostGuard implements System.
func (m Machine) PostGuard(ctx context.Context, firstboot string) error {
	unit := `[Unit]
Description=Rekindle: keep the new plan or go back
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=` + guardProgram(firstboot) + ` trial
Restart=on-failure
RestartSec=1
SyslogIdentifier=rekindle-trial
StandardOutput=journal+console
StandardError=journal+console
`
	if err := errors.Join(
		durable.Link(firstboot, guardProgram(firstboot)), durable.Write(guardUnit, 0o644, []byte(unit)),
		os.MkdirAll(filepath.Dir(guardLink), 0o755), durable.Symlink(guardUnit, guardLink),
	); err != nil {
		return err
	}
	return errors.Join(host.Relabel(ctx, guardUnit, guardLink), m.Reload(ctx))
}

// DismissGuard implements System.
func (m Machine) DismissGuard(ctx context.Context, firstboot string) error {
	return errors.Join(durable.Remove(guardLink), durable.Remove(guardUnit), durable.Remove(guardProgram(firstboot)), m.Reload(ctx))
}
