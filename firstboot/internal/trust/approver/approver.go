package approver

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	// workers mostly wait for call-backs, so there are many.
	workers      = 32
	vouchTimeout = 3 * time.Second
	// unreachableGrace leaves time for another control plane that does reach the node.
	unreachableGrace = patience + 5*time.Second
)

// Config is what the approver needs.
type Config struct {
	// Self is this node's name, and Colleagues returns the control planes whose API server is ready.
	Self       string
	Colleagues func() []plan.Peer
	// Nodes does not run yet. The approver runs it.
	Nodes       *kube.Mirror[*corev1.Node]
	Cluster     plan.Cluster
	API         *kube.Client
	Records     *store.Records
	Credentials nodeapi.Credentials
	// CA signs what was approved. The controller manager would too, but only once it has won its
	// election and started, which every node's first boot would wait for.
	CA *pki.Authority
	// Reserved are the names and addresses in the certificates of the control plane.
	Reserved []string
	// Roster is set from the enrolled nodes.
	Roster *live.Value[Roster]
	// Clones answers with this approver while it runs.
	Clones *Clones
	// KubeletCAs verify a kubelet's serving certificate.
	KubeletCAs *x509.CertPool
	// Serving reports whether the node's API server is ready.
	Serving func() bool
	// Warn sets or clears a warning in the node's status.
	Warn func(topic, text string)
}

// Roster sums up the enrolled nodes.
type Roster struct {
	ControlPlanes, Etcd []plan.Peer
	Nodes               int
}

type task struct {
	isNode bool
	name   string
}

type approver struct {
	Config
	queue  workqueue.TypedRateLimitingInterface[task]
	csrs   *kube.Mirror[*kube.CSR]
	shares shares

	mu      sync.Mutex
	entries map[string]*store.Entry
	// core holds the records of the control-plane and etcd nodes among them.
	core        map[string]plan.Record
	unreachable map[string]time.Time
	newcomers   map[netip.Addr]newcomer
}

// Run works until ctx is done.
func Run(ctx context.Context, config Config) {
	a := &approver{
		Config: config, unreachable: map[string]time.Time{}, newcomers: map[netip.Addr]newcomer{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](50*time.Millisecond, 2*time.Second)),
	}
	a.csrs = a.API.MirrorCSRs()
	a.csrs.Seen = func(name string) { a.queue.Add(task{name: name}) }
	a.Nodes.Seen = func(name string) { a.queue.Add(task{isNode: true, name: name}) }
	a.Clones.running.Store(a)
	defer a.Clones.running.Store(nil)
	var wg sync.WaitGroup
	wg.Go(func() { a.sweep(ctx) })
	wg.Go(func() { a.csrs.Run(ctx) })
	wg.Go(func() { a.Nodes.Run(ctx) })
	wg.Go(func() { a.followRecords(ctx) })
	for range workers {
		wg.Go(func() { a.work(ctx) })
	}
	<-ctx.Done()
	a.queue.ShutDown()
	wg.Wait()
}

// followRecords warns once the watch has been broken for some time while the API server is ready. A
// break at an election, or for as long as quorum is lost, needs no word from here.
func (a *approver) followRecords(ctx context.Context) {
	const failing = "the approver cannot follow the nodes' records, so it misses nodes that enrol or are removed"
	defer a.Warn("records", "")
	var streak live.Streak
	note := func(err error) { a.Warn("records", streak.Warning(failing, err, 30*time.Second)) }
	for again := true; again; again = live.Pause(ctx, live.Jitter(500*time.Millisecond), nil) {
		err := a.Records.Follow(ctx, func(changed map[string]*store.Entry, all bool) {
			a.noteEntries(changed, all)
			note(nil)
		})
		if !a.Serving() {
			err = nil
		}
		note(err)
	}
}

func (a *approver) noteEntries(changed map[string]*store.Entry, all bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if all {
		a.entries, a.core = map[string]*store.Entry{}, map[string]plan.Record{}
	}
	for name, entry := range changed {
		delete(a.entries, name)
		delete(a.core, name)
		if entry != nil {
			if a.entries[name] = entry; entry.Record.Has(pki.ControlPlane) || entry.Record.Has(pki.Etcd) {
				a.core[name] = entry.Record
			}
		}
		a.queue.Add(task{isNode: true, name: name})
	}
	roster := Roster{Nodes: len(a.entries)}
	for record := range maps.Values(a.core) {
		if record.Has(pki.ControlPlane) {
			roster.ControlPlanes = append(roster.ControlPlanes, record.Peer())
		}
		if record.Has(pki.Etcd) {
			roster.Etcd = append(roster.Etcd, record.Peer())
		}
	}
	roster.ControlPlanes, roster.Etcd = plan.MergePeers(roster.ControlPlanes), plan.MergePeers(roster.Etcd)
	a.Roster.Set(roster)
}

func (a *approver) work(ctx context.Context) {
	for {
		next, closed := a.queue.Get()
		if closed {
			return
		}
		do, what := a.decide, "the CSR "
		if next.isNode {
			do, what = a.declare, "the Node "
		}
		call, cancel := context.WithTimeout(ctx, kube.CallTimeout)
		err := do(call, next.name)
		cancel()
		// A conflict means that another control plane was first; its change comes as an event.
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
			a.queue.Forget(next)
			a.Warn(what+next.name, "")
		} else {
			if a.queue.NumRequeues(next) > 8 {
				a.Warn(what+next.name, "the approver keeps failing on "+what+next.name+": "+err.Error())
			}
			a.queue.AddRateLimited(next)
		}
		a.queue.Done(next)
	}
}

// takes reports whether this control plane should work on a task now. share picks its owner. If the task is due
// and left to another, it comes up again.
func (a *approver) takes(t task, share string, due bool) bool {
	if !due {
		a.shares.done(t, time.Now())
		return false
	}
	if owner := ownerOf(share, a.Self, a.Colleagues()); owner != a.Self && a.queue.NumRequeues(t) == 0 && a.shares.leave(t, owner, time.Now()) {
		a.queue.AddAfter(t, patience/4)
		return false
	}
	a.shares.taken(t)
	return true
}

func (a *approver) decide(ctx context.Context, name string) error {
	csr := a.csrs.Get(name)
	due := csr != nil && ours(csr)
	if due {
		_, decided := kube.Verdict(csr)
		due = !decided
	}
	if !due {
		a.waited(name, true)
	}
	share := name
	// One control plane judges all clones at an address, since it remembers which name that has just got.
	if due && len(cloneOf(csr).Addresses) > 0 {
		share = cloneOf(csr).Addresses[0].String()
	}
	if !a.takes(task{name: name}, share, due) {
		return nil
	}
	r, granted, err := a.examine(ctx, csr)
	denial, denied := errors.AsType[*Denial](err)
	switch {
	case denied && denial.Reason == reasonUnreachable && a.waited(name, false) < unreachableGrace:
		return err
	case denied:
		slog.Warn("denying a CSR", "csr", name, "user", csr.Spec.Username, "reason", denial.Message)
		_, err = a.conclude(ctx, csr, certificatesv1.CertificateDenied, denial.Reason, denial.Message)
		return err
	case err != nil:
		return err
	}
	if r.enrolling {
		if err := a.store(ctx, r, granted); err != nil {
			return err
		}
	}
	if csr, err = a.conclude(ctx, csr, certificatesv1.CertificateApproved, "Vouched", granted.record.Peer().String()+" vouched for it"); err != nil {
		return err
	}
	return a.sign(ctx, csr, r, granted.subject)
}

func (a *approver) store(ctx context.Context, r request, granted grant) error {
	entry := store.Entry{Signed: r.record, Record: granted.record, Enrolment: granted.vouch.Key[:16]}
	if was := granted.stored; r.again && was != nil && reflect.DeepEqual(was.Record, granted.record) {
		entry.Enrolment = was.Enrolment
	}
	if granted.record.Pool == nil {
		return a.Records.Enrol(ctx, entry)
	}
	entry.Clone = r.clone
	return a.Records.EnrolOver(ctx, granted.stored, entry)
}

// waited returns for how long a CSR's node has been unreachable, or forgets that.
func (a *approver) waited(name string, forget bool) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	since, known := a.unreachable[name]
	if forget {
		delete(a.unreachable, name)
	} else if !known {
		since = time.Now()
		a.unreachable[name] = since
	}
	return time.Since(since)
}

func (a *approver) examine(ctx context.Context, csr *kube.CSR) (request, grant, error) {
	r, err := parse(csr)
	if err != nil {
		return r, grant{}, err
	}
	if _, err := a.Records.LearnTombstones(ctx); err != nil {
		return r, grant{}, err
	}
	f := facts{trust: a.Credentials.Trust, removed: func(id pki.Identity) bool {
		_, removed := a.Records.Tombstones.Of(id)
		return removed
	}}
	if entry, enrolled, err := a.Records.Entry(ctx, r.node); err != nil {
		return r, grant{}, err
	} else if enrolled {
		f.stored = &entry
	}
	if a.Cluster.ExternalCloud && r.serving && f.stored != nil {
		if f.cloudNames, err = a.cloudNames(ctx, r.node); err != nil {
			return r, grant{}, err
		}
	}
	if r.clone.Name != "" {
		f.declared = a.declaredNames()
	}
	granted, err := judge(r, f)
	if err == nil {
		err = a.callBack(ctx, granted.record, granted.vouch)
	}
	if err == nil && r.enrolling && granted.record.Pool != nil {
		err = a.confirmClone(ctx, granted)
	}
	return r, granted, err
}

func (a *approver) callBack(ctx context.Context, record plan.Record, query nodeapi.VouchQuery) error {
	client := nodeapi.NewClient(a.Credentials, record.Peer(), nil)
	defer client.Close()
	call, cancel := context.WithTimeout(ctx, vouchTimeout)
	defer cancel()
	vouch, from, err := client.Vouch(call, query)
	return judgeVouch(record, vouch, from, err)
}

// cloudNames returns the addresses on a Node. A kubelet can write those too, so any that belong
// to another node or to the API are left out: the certificate would pass for theirs.
func (a *approver) cloudNames(ctx context.Context, name string) ([]string, error) {
	node, err := a.API.Nodes.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	taken := slices.Clone(a.Reserved)
	a.mu.Lock()
	for _, entry := range a.entries {
		taken = append(taken, entry.Record.Name)
		for _, address := range entry.Record.Addresses {
			taken = append(taken, address.String())
		}
	}
	a.mu.Unlock()
	var names []string
	for _, address := range node.Status.Addresses {
		if name := strings.ToLower(strings.TrimSuffix(address.Address, ".")); !slices.Contains(taken, name) && !strings.Contains(name, "*") {
			names = append(names, address.Address)
		}
	}
	return names, nil
}

func (a *approver) conclude(ctx context.Context, csr *kube.CSR, verdict certificatesv1.RequestConditionType, reason, message string) (*kube.CSR, error) {
	csr = csr.DeepCopy()
	csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: verdict, Status: corev1.ConditionTrue, Reason: reason, Message: message,
	})
	return a.API.UpdateApproval(ctx, csr)
}

// sign is tried once: if it fails, the controller manager signs.
func (a *approver) sign(ctx context.Context, csr *kube.CSR, r request, subject pki.Subject) error {
	lifetime := a.Cluster.CertLifetime
	if asked := csr.Spec.ExpirationSeconds; asked != nil {
		lifetime = min(lifetime, time.Duration(*asked)*time.Second)
	}
	cert, err := a.CA.Certify(subject, r.PublicKey, time.Now(), lifetime)
	if err != nil {
		return err
	}
	csr.Status.Certificate = []byte(cert)
	_, err = a.API.CSRs.UpdateStatus(ctx, csr, metav1.UpdateOptions{})
	return err
}
