package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/pki"
)

// slowSync is what etcd asks of all but one write in a hundred, so a median above it is well short.
const slowSync = 10 * time.Millisecond

const makeRoom = "delete objects that are not needed, or raise quota-backend-bytes in etcd.args"

func etcdNodes(e Evidence) []*Node {
	return where(e.Nodes, func(n *Node) bool { return n.has(pki.Etcd) })
}

func members(e Evidence) []Member {
	var all []Member
	for _, n := range etcdNodes(e) {
		state := n.Etcd()
		m := Member{Node: n.Name(), Role: status.RoleOf(state), Revision: state.Revision, Space: n.Exam.Etcd, SyncSeconds: n.Exam.Sync.Seconds(), Error: state.Error}
		if !n.Answered() {
			m.Error = "the node cannot be asked"
		}
		all = append(all, m)
	}
	return all
}

// etcdNotes returns what only the members' answers together show, such as a quorum that is lost for good.
func etcdNotes(e Evidence) []finding {
	var found []finding
	for _, note := range e.Status.Notes {
		text, remedy, _ := strings.Cut(note, "; ")
		f := finding{Cause: Cause{Kind: KindEtcd, Text: text, Remedy: remedy}, level: levelEtcd}
		f.holdsAll = !slices.ContainsFunc(e.Nodes, (*Node).Votes)
		found = append(found, f)
	}
	return found
}

func etcdSpace(e Evidence) []finding {
	nodes := etcdNodes(e)
	var found []finding
	var alarms []nodeapi.EtcdAlarm
	for _, n := range nodes {
		space := n.Exam.Etcd
		for _, alarm := range space.Alarms {
			if !slices.Contains(alarms, alarm) {
				alarms = append(alarms, alarm)
			}
		}
		if space.Quota > 0 && len(space.Alarms) == 0 && space.Size >= space.Quota/10*8 {
			found = append(found, warning(KindQuota, levelEtcd, n,
				fmt.Sprintf("etcd's database takes %s of its quota of %s, and %s of that is in use", size(space.Size), size(space.Quota), size(space.InUse)),
				"the members win back what is not in use by themselves, while all are up; beyond that, "+makeRoom))
		}
		if n.Exam.Sync > slowSync {
			found = append(found, warning(KindSlowDisk, levelEtcd, n,
				fmt.Sprintf("a durable write to etcd's disk takes %s, and should take under %s", millis(n.Exam.Sync), millis(slowSync)),
				"give etcd a faster disk, or one that nothing else writes to"))
		}
	}
	for _, alarm := range alarms {
		f := finding{level: levelEtcd, holdsAll: true, Cause: Cause{
			Kind: KindAlarm, Nodes: namesOf(where(nodes, func(n *Node) bool { return n.Etcd().MemberID == alarm.MemberID })),
			Text:   "etcd has raised the alarm " + alarm.Name + ", and takes no writes",
			Remedy: "run `rekindle reset` on the node whose data is damaged, and then `etcdctl alarm disarm`",
		}}
		if alarm.Name == nodeapi.AlarmNoSpace {
			f.Text += ": its database has reached the quota"
			f.Remedy = "the members compact, defragment and lift the alarm by themselves; if it stays, " + makeRoom
		}
		found = append(found, f)
	}
	return found
}

func uploads(e Evidence) []finding {
	b := e.Status.Backups
	if b == nil || b.Error == "" {
		return nil
	}
	return []finding{{level: levelAside, Cause: Cause{
		Kind: KindBackup, Nodes: []string{b.Uploader}, Text: "snapshots do not reach the bucket: " + b.Error,
		Remedy: "check the server, and etcd.snapshots.s3 with its keys; the node keeps trying",
	}}}
}
