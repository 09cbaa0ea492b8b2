package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CheckMove returns an error unless a node may take a plan with a new address without a trial. Beside the address, it
// allows only what a later rollout could undo. keys is as for CheckStored.
func CheckMove(from, to *Opened, keys []byte) error {
	const later = "; put that back for now, and change it afterwards"
	switch {
	case from.Plan != nil && from.Plan.Migrated:
		return errors.New("it runs the last release, which cannot take a new address; upgrade it with `rekindle apply` at its old one first")
	case to.Ref.Serial <= from.Ref.Serial:
		return fmt.Errorf("it runs plan %d, and the new one is only plan %d; get the lock file that was last applied", from.Ref.Serial, to.Ref.Serial)
	case from.Plan == nil || to.Plan == nil || to.Envelope.Firstboot != from.Envelope.Firstboot:
		return errors.New("this rekindle has another firstboot than the node; use the rekindle that last applied")
	}
	change := Compare(from.Plan, to.Plan, false)
	others := slices.DeleteFunc(slices.Concat(change.Impossible, change.Reimage), func(key string) bool { return key == "address" || key == "network" })
	switch {
	case !slices.Contains(change.Reimage, "address"):
		return errors.New("its address stays the same, so the change is one for `rekindle apply`")
	case len(others) > 0:
		return errors.New("the cluster file also changes its " + strings.Join(others, ", ") + later)
	case from.Plan.Keys.Stage != to.Plan.Keys.Stage:
		return errors.New("it has other keys than the secrets file; finish `rekindle rotate` at its old address, or reimage it")
	case from.Plan.Versions() != to.Plan.Versions():
		return errors.New("the cluster file also changes its releases" + later)
	case from.Plan.etcdAnywhere() != to.Plan.etcdAnywhere():
		// A rollout needs etcd, so it could not undo that.
		return errors.New("the cluster file also changes its etcd's settings" + later)
	}
	return CheckStored(from.Plan, to.Plan, keys)
}

// etcdAnywhere returns etcd's unit without the node's address.
func (p *Plan) etcdAnywhere() string {
	i := slices.IndexFunc(p.Units, func(u Unit) bool { return u.Name == EtcdUnit })
	if i < 0 {
		return ""
	}
	return strings.ReplaceAll(p.Units[i].Content, p.Node.Peer().Address.String(), "")
}
