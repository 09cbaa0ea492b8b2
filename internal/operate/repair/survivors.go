package repair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// etcdNodes leaves out a silent one that has left the cluster file: it may never have been booted.
func etcdNodes(answers fleet.Answers) fleet.Answers {
	return answers.Where(func(a fleet.Answer) bool { return a.Node.Has(pki.Etcd) && (a.Answered() || !a.Node.Undeclared) })
}

// canJoin reports whether a node will follow a new epoch without more being done to it.
func canJoin(a fleet.Answer) bool {
	return a.Answered() && a.Status.Has(pki.Etcd) && !a.Removed() && a.Status.Generation >= a.Node.Generation &&
		a.Etcd().Holds != nodeapi.HoldsForeignData
}

func showSurvivors(w io.Writer, answers fleet.Answers) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tETCD\tEPOCH\tREVISION")
	for _, a := range answers {
		state, epoch, revision := a.Etcd(), "-", "-"
		if holdsData(a) {
			epoch, revision = strconv.Itoa(state.Epoch), "unknown"
			if state.Revision > 0 {
				revision = strconv.FormatInt(state.Revision, 10)
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", a, cmp.Or(string(status.RoleOf(state)), string(a.Reach)), epoch, revision)
	}
	fmt.Fprintln(table)
	_ = table.Flush() // progress is best effort
}

func mayRecoverFrom(node fleet.Node, answers fleet.Answers) error {
	if voters := answers.Voters(); len(voters) > 0 {
		return fmt.Errorf("etcd has quorum on %s, so there is nothing to recover; the other nodes rejoin by themselves", fleet.Names(voters))
	}
	source := answers.Of(node)
	switch {
	case !source.Answered():
		return fmt.Errorf("cannot recover from %w", fleet.Explain(node, source.Err))
	case source.Etcd().Holds == nodeapi.HoldsForeignData:
		return fmt.Errorf("the data on %s was made under another CA; %s", node, otherSources(answers))
	case source.Removed():
		return fmt.Errorf("%s was removed; %s", node, otherSources(answers))
	case source.Misses(nodeapi.StepAddress):
		return cannotStart(source)
	case !holdsData(source):
		return fmt.Errorf("%s holds no etcd data; %s", node, otherSources(answers))
	case source.Etcd().Learner:
		return fmt.Errorf("%s is a learner, which may not have copied the data yet; %s", node, otherSources(answers))
	}
	return nil
}

func cannotStart(a fleet.Answer) error {
	return fmt.Errorf("no data was moved, since etcd could not start on %s, which is %s", a, a.Wait())
}

func otherSources(answers fleet.Answers) string {
	if survivor, found := answers.Where(func(a fleet.Answer) bool { return canJoin(a) && quorum.Recoverable(a.Etcd()) }).Survivor(); found {
		return fmt.Sprintf("run `rekindle recover --from %s`", survivor.Name)
	}
	return "no node that answers holds this cluster's: power on one that does, or run `rekindle recover --snapshot FILE`"
}

// lossFrom says what a recovery from a node gives up.
func lossFrom(node fleet.Node, answers fleet.Answers) []string {
	source := answers.Of(node)
	ours := source.Etcd()
	lines := []string{fmt.Sprintf("The cluster goes on from the data of %s (%s). Writes that never reached it are lost.", node, revision(ours))}
	others := answers.Where(func(a fleet.Answer) bool { return holdsData(a) && a.Node.Name != node.Name })
	for _, other := range others {
		switch theirs := other.Etcd(); {
		case theirs.Epoch > ours.Epoch:
			lines = append(lines, fmt.Sprintf("warning: %s holds the data of a later recovery, all of which would be lost; prefer `rekindle recover --from %[1]s`", other))
		case theirs.Epoch < ours.Epoch:
		case theirs.Revision == 0 || ours.Revision == 0 || theirs.Cluster != ours.Cluster:
			lines = append(lines, fmt.Sprintf("warning: the data of %s cannot be compared, and may be newer", other))
		case theirs.Revision > ours.Revision:
			lines = append(lines, fmt.Sprintf("warning: %s is %d revisions ahead, which would be lost; prefer `rekindle recover --from %[1]s`", other, theirs.Revision-ours.Revision))
		}
	}
	if seen := answers.Epoch(); seen > ours.Epoch && !slices.ContainsFunc(others, func(a fleet.Answer) bool { return a.Etcd().Epoch == seen }) {
		lines = append(lines, fmt.Sprintf("warning: the data of %s is from before recovery %d, so all that was written since would be lost", node, seen))
	}
	return append(lines, lossElsewhere(others, answers)...)
}

// lossReplacing says what a recovery that keeps no node's data gives up.
func lossReplacing(answers fleet.Answers) []string {
	var lines []string
	holders := answers.Where(holdsData)
	if voters := answers.Voters(); len(voters) > 0 {
		newest, _ := voters.Survivor()
		lines = append(lines, fmt.Sprintf("warning: a live cluster has quorum on %s (%s), and would be replaced", fleet.Names(voters), revision(newest)))
	} else if len(holders) > 0 {
		newest, _ := holders.Survivor()
		lines = append(lines, fmt.Sprintf("warning: %s still holds data (%s), which `rekindle recover --from %[1]s` would keep", newest.Name, revision(newest)))
	}
	return append(lines, lossElsewhere(holders, answers)...)
}

func lossElsewhere(holders, answers fleet.Answers) []string {
	var lines []string
	if len(holders) > 0 {
		lines = append(lines, fmt.Sprintf("The data on %s is moved aside, not deleted.", fleet.Names(holders)))
	}
	if silent := etcdNodes(answers).Where(func(a fleet.Answer) bool { return !a.Answered() }); len(silent) > 0 {
		lines = append(lines, fmt.Sprintf("warning: no answer from %s; any newer data there is moved aside when it returns, so if it can be brought back, do that first", fleet.Names(silent)))
	}
	return lines
}

// chooseSeed picks the node that starts the new cluster: one that can run etcd now, if there is one.
func chooseSeed(answers fleet.Answers) (fleet.Node, error) {
	able := etcdNodes(answers).Where(func(a fleet.Answer) bool { return canJoin(a) && !a.Node.Undeclared })
	if len(able) == 0 {
		return fleet.Node{}, errors.New("no etcd node can start a new cluster; boot one, or run `rekindle reset` on one that holds another cluster's data")
	}
	for _, a := range able {
		if step, _ := a.Status.Current(); step.Name == nodeapi.StepEtcd || a.Done(nodeapi.StepEtcd) {
			return a.Node, nil
		}
	}
	if able[0].Misses(nodeapi.StepAddress) {
		return fleet.Node{}, cannotStart(able[0])
	}
	return able[0].Node, nil
}
