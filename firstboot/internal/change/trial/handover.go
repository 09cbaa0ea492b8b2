package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// ErrHandedOver means that another firstboot is in place now, and this one must end.
var ErrHandedOver = errors.New("handing over to the firstboot that the plan names")

var fetchDigest = regexp.MustCompile(`(?m)^REKINDLE_DIGEST=.*$`)

func (s *Store) program() string { return filepath.Join(s.Embedded.Plan.Host.BinDir, "firstboot") }

func (s *Store) cached(p *plan.Opened) string {
	return filepath.Join(s.Shelf.Cache, p.Envelope.Firstboot)
}

// handOver puts a plan's firstboot in place from the cache, unless it is there. The fetch script's
// settings are changed first: that script runs before every start, and finishes the job after a crash.
func (s *Store) handOver(ctx context.Context, to *plan.Opened) (changed bool, err error) {
	env, err := os.ReadFile(s.FetchEnv)
	if err != nil {
		return false, err
	}
	want := fetchDigest.ReplaceAllLiteral(env, fmt.Appendf(nil, "REKINDLE_DIGEST=%q", to.Envelope.Firstboot))
	if durable.Holds(s.FetchEnv, want) {
		return false, nil
	}
	if err := durable.Write(s.FetchEnv, 0o600, want); err != nil {
		return false, err
	}
	return true, s.install(ctx, to)
}

// install takes the guard's own program if that is the one, since a link needs no free space.
func (s *Store) install(ctx context.Context, of *plan.Opened) (err error) {
	if good := guardProgram(s.program()); artifacts.Intact(good, of.Envelope.Firstboot) {
		err = durable.Link(good, s.program())
	} else {
		err = copyChecked(s.cached(of), s.program(), 0o755, of.Envelope.Firstboot)
	}
	if err != nil {
		return err
	}
	return host.Relabel(ctx, s.program())
}

func copyChecked(from, to string, mode os.FileMode, digest string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := artifacts.Save(to, mode, digest, file); err != nil {
		return fmt.Errorf("copying %s to %s: %w", from, to, err)
	}
	return nil
}

// Begin returns the plan that this run of firstboot is for, with its programs in use if they were
// downloaded before. It returns ErrHandedOver if that is the job of another firstboot.
func (s *Store) Begin(ctx context.Context) (*plan.Opened, error) {
	state, err := s.State()
	var wanted *plan.Opened
	if err == nil {
		wanted, err = s.Plan(state.Wanted())
	}
	if err != nil && state.Trial == nil {
		// As after a reimage, nothing that matters starts before the cluster has answered.
		slog.Warn("the cluster will be asked for this node's plan again", "error", err)
		wanted, err = s.Embedded, s.save(State{})
	}
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(s.ledgerPath()); err != nil && state.Wanted() == s.Embedded.Ref {
		return wanted, s.take(wanted) // it has never run another
	}
	switch changed, err := s.handOver(ctx, wanted); {
	case err != nil:
		return nil, fmt.Errorf("putting the firstboot of plan %d in place: %w", wanted.Ref.Serial, err)
	case changed:
		return nil, ErrHandedOver
	case wanted.Plan == nil:
		return nil, fmt.Errorf("plan %d has format %d, and the firstboot that it names reads format %d", wanted.Ref.Serial, wanted.Envelope.Format, plan.Format)
	}
	return wanted, errors.Join(s.take(wanted), s.Shelf.Use(ctx, wanted.Plan))
}
