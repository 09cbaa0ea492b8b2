package quorum

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// cluster has a control plane for each letter: healthy, off, crashed (its etcd), blank, a learner,
// decided (to found), or unready (its API server). An x is a member of etcd that the caller knows nothing of.
func cluster(letters string) (nodes []Node) {
	var members []nodeapi.Member
	for i, letter := range letters {
		peer := plan.Peer{Name: fmt.Sprint("cp-", i+1), Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})}
		members = append(members, nodeapi.Member{Peer: peer, Learner: letter == 'l'})
	}
	for i, letter := range letters {
		n := Node{Peer: members[i].Peer, ControlPlane: true, Serving: letter == 'h'}
		runs := strings.ContainsRune("hlu", letter)
		switch letter {
		case 'x':
			continue
		case 'o':
		case 'd':
			n.Etcd = nodeapi.EtcdState{Peer: n.Peer, Holds: nodeapi.HoldsDecision}
		case 'b':
			n.Etcd = nodeapi.EtcdState{Peer: n.Peer, Holds: nodeapi.HoldsNothing}
		default:
			n.Etcd = nodeapi.EtcdState{
				Peer: n.Peer, Lineage: nodeapi.Lineage{Cluster: "first"}, Holds: nodeapi.HoldsData, Members: members,
				Running: runs, Quorum: runs, Learner: letter == 'l',
			}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func TestWhetherTheFirstNodeCanBeSpared(t *testing.T) {
	for _, row := range []struct {
		cluster       string
		absence       Absence
		cost, refusal string
	}{
		{"hhh", Restart, "", ""},
		{"hho", Restart, "", "needs 2 of its 3 voters, and 1 would be left; these members are down: cp-3"},
		{"hhx", Restart, "", "these members are down: cp-3"},
		{"hhhho", Restart, "", ""},
		{"hhhoo", Restart, "", "would lose quorum"},
		{"hhlo", Restart, "", "would lose quorum"},
		{"chh", Restart, "", ""},
		{"cco", Restart, "", ""},
		{"h", Restart, "no voter to spare", ""},
		{"hh", Restart, "no voter to spare", ""},
		{"hho", APIRestart, "", ""},
		{"huu", APIRestart, "", "bring back cp-2 and cp-3 first"},
		{"huu", Restart, "", "the only API server"},
		{"uuu", APIRestart, "", ""},
		{"h", APIRestart, "no other control plane", ""},
		{"hhh", Reimage, "", ""},
		{"ddd", Reimage, "", ""},
		{"hh", Reimage, "", "would break quorum"},
		{"h", Reimage, "", "`rekindle snapshot`"},
		{"h", Reset, "", "`rekindle recover --from cp-1`"},
		{"cco", Reset, "", "no quorum that cp-1 could join"},
		{"bco", Reset, "", ""},
		{"lhh", Reset, "", ""},
		{"occ", Reimage, "", "does not know yet"},
		{"ohh", Reimage, "", ""},
		{"hhh", Removal, "", ""},
		{"hh", Removal, "", ""},
		{"ohh", Removal, "", ""},
		{"hho", Removal, "", "would break quorum"},
		{"hhhoo", Removal, "", "these members are down: cp-4, cp-5"},
		{"lhho", Removal, "", ""},
	} {
		nodes := cluster(row.cluster)
		cost, refusal := Spare(nodes[0], nodes[1:], row.absence)
		if (refusal == nil) != (row.refusal == "") || refusal != nil && !strings.Contains(refusal.Error(), row.refusal) ||
			(cost == "") != (row.cost == "") || !strings.Contains(cost, row.cost) {
			t.Errorf("%+v: the cost is %q, and the refusal %+v", row, cost, refusal)
		}
	}
}

func TestWhenQuorumIsLostForGood(t *testing.T) {
	for letters, want := range map[string]bool{"cbb": true, "cb": true, "cbo": false, "coo": false, "cbboo": false, "cbbbo": true, "c": false} {
		var states []nodeapi.EtcdState
		for _, n := range cluster(letters) {
			if n.Etcd.Holds != "" {
				states = append(states, n.Etcd)
			}
		}
		survivor, _ := Survivor(states)
		if _, lost := Lost(survivor, states); lost != want || survivor.Name != "cp-1" {
			t.Errorf("%s: lost is %t, and the survivor %s", letters, lost, survivor.Name)
		}
	}
}
