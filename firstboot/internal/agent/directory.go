package agent

import (
	"math/rand/v2"
	"slices"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// directory says which other nodes to ask for plans and uploaded files.
type directory struct {
	node     plan.Record
	follower *follow.Follower
	peers    *peers.Clients
	// heardOf returns the etcd nodes that an old config does not list. It is nil on a node without a member.
	heardOf func() []plan.Peer
}

// controlPlanes returns all that are known, those that are ready first.
func (d *directory) controlPlanes() []plan.Peer {
	picture := d.follower.Picture.Get()
	all := picture.Ready()
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, source := range picture.Sources {
		if !slices.Contains(all, source.Peer) {
			all = append(all, source.Peer)
		}
	}
	return all
}

func (d *directory) others(peers []plan.Peer) []plan.Peer {
	return slices.DeleteFunc(peers, func(p plan.Peer) bool { return p.Address == d.node.Peer().Address })
}

// keepers spreads the workers over the ready control planes: one answer is enough.
func (d *directory) keepers() [][]plan.Peer {
	controlPlanes := d.others(d.controlPlanes())
	all := plan.MergePeers(controlPlanes, d.follower.Etcd())
	if d.heardOf != nil {
		all = plan.MergePeers(all, d.heardOf())
	}
	if all = d.others(all); isCore(d.node) || len(controlPlanes) == 0 {
		return [][]plan.Peer{all}
	}
	first := controlPlanes[0]
	return [][]plan.Peer{{first}, slices.DeleteFunc(all, func(p plan.Peer) bool { return p.Address == first.Address })}
}

func (d *directory) allHolders() []artifacts.Holder { return d.holders(d.controlPlanes()) }

func (d *directory) readyHolders() []artifacts.Holder {
	return d.holders(d.follower.Picture.Get().Ready())
}

func (d *directory) otherReadyHolders() []artifacts.Holder {
	return d.holders(d.others(d.follower.Picture.Get().Ready()))
}

func (d *directory) holders(peers []plan.Peer) (holders []artifacts.Holder) {
	for _, peer := range peers {
		holders = append(holders, artifacts.Holder{Name: peer.Name, Read: d.peers.Client(plan.Peer{Address: peer.Address}).Artifact})
	}
	return holders
}
