package rollout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// A machine that is reimaged with other roles, or under another name, cannot clean up after what it was. The
// conductor does that, once the successor has enrolled.

const tidyEvery = 5 * time.Second

// leftover is an etcd member or a name, and the enrolled node that has taken its place.
type leftover struct {
	member    nodeapi.Member
	name      *store.Entry
	successor plan.Record
}

// leftovers returns the members whose node has given up the etcd role, and the names that the latest
// publication lacks while it gives their address to another. Members come first.
func leftovers(members []nodeapi.Member, enrolled map[string]*store.Entry, published Entries) (found []leftover) {
	declared := func(name string) bool { return published[name].Peer.Name != "" }
	heirs := map[netip.Addr]*store.Entry{}
	for name, entry := range enrolled {
		if peer := entry.Record.Peer(); published[name].Peer == peer {
			heirs[peer.Address] = entry
		}
	}
	for _, m := range members {
		successor := enrolled[m.Name]
		if heir := heirs[m.Address]; heir != nil && !declared(m.Name) {
			successor = heir
		}
		if m.Name != "" && successor != nil && !successor.Record.Has(pki.Etcd) {
			found = append(found, leftover{member: m, successor: successor.Record})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(enrolled)) {
		entry := enrolled[name]
		if heir := heirs[entry.Record.Peer().Address]; heir != nil && entry.Record.Pool == nil && !declared(name) {
			found = append(found, leftover{name: entry, successor: heir.Record})
		}
	}
	return found
}

func (t *term) tidy(ctx context.Context, o Observation) error {
	enrolled := t.roster.enrolled()
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	list, err := t.Store.Etcd.MemberList(ctx)
	if err != nil {
		return fmt.Errorf("listing etcd's members: %w", err)
	}
	var errs []error
	for _, l := range leftovers(store.Members(list.Members), enrolled, o.Published) {
		// An enrolment may be old, so the successor has to be there now.
		status, err := t.Client(l.successor.Peer()).Status(ctx)
		switch {
		case err != nil:
		case l.name != nil:
			errs = append(errs, t.forgetName(ctx, l.name))
		case !status.Has(pki.Etcd) && !store.Listens(ctx, l.member.Address):
			slog.Info("removing an etcd member whose node has given up that role", "member", l.member.Peer)
			if _, err := t.Store.Etcd.MemberRemove(ctx, l.member.ID); err != nil {
				errs = append(errs, fmt.Errorf("removing %s from etcd: %w", l.member.Peer, err))
			}
		}
	}
	return errors.Join(errs...)
}

// forgetName deletes the record last, since nothing else leads to the Node. The identity stays valid.
func (t *term) forgetName(ctx context.Context, entry *store.Entry) error {
	api, err := t.API()
	if err == nil {
		err = drain.Node{API: api, Name: entry.Record.Name}.Delete(ctx)
	}
	if err != nil {
		return err
	}
	slog.Info("forgetting a node whose address has passed to another", "node", entry.Record.Name)
	return t.Records.Forget(ctx, entry)
}
