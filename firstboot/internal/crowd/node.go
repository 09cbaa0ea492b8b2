//go:build e2e

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/examine"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/server"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/sites"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// reportEvery is how often a kubelet reports a Node that has not changed.
const reportEvery = 5 * time.Minute

type node struct {
	root     string
	plan     *plan.Plan
	peers    *peers.Clients
	follower *follow.Follower
	plans    *trial.Node
	enroller *enrol.Enroller
	api      *kube.Client
	started  time.Time
	joined   atomic.Bool
}

// boot reads a node's config, and starts its node API.
func boot(ctx context.Context, root string) (*node, error) {
	roots, rootsErr := os.ReadFile(filepath.Join(root, plan.RootCAPath))
	identity, identityErr := os.ReadFile(filepath.Join(root, plan.IdentityPath))
	sealed, sealedErr := os.ReadFile(filepath.Join(root, plan.EnvelopePath))
	trust, trustErr := pki.ParseTrust(roots)
	cert, certErr := tls.X509KeyPair(identity, identity)
	if err := errors.Join(rootsErr, identityErr, sealedErr, trustErr, certErr); err != nil {
		return nil, err
	}
	embedded, err := plan.Open(trust, sealed)
	if err != nil {
		return nil, err
	}
	p, keys := embedded.Plan, trial.Keys{Trust: trust, Identity: identity}
	credentials := nodeapi.Credentials{Trust: trust, Certificate: cert, Created: p.Cluster.Created}
	n := &node{root: root, plan: p, started: time.Now()}
	n.peers = &peers.Clients{Credentials: credentials, Tombstones: peers.OpenTombstones(filepath.Join(root, "tombstones.json"), trust)}
	n.follower = follow.New(root, p.Cluster, p.Versions().Kubelet, n.peers)
	n.enroller = &enrol.Enroller{Root: root, Plan: p, Identity: identity, Restart: func(context.Context) error { return nil }}
	n.plans = &trial.Node{
		Store:   &trial.Store{Config: keys, Trust: trust, Embedded: embedded, Dir: filepath.Join(root, "plans")},
		Running: embedded, Self: p.Node.Peer(), Peers: n.peers, Keepers: func() [][]plan.Peer { return [][]plan.Peer{p.Cluster.ControlPlanes} },
	}
	if _, err := n.plans.Load(); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(p.Node.Addresses[0], plan.NodeAPIPort)))
	if err != nil {
		return nil, err
	}
	api := &server.Server{
		Plan: p, Credentials: credentials, Tombstones: n.peers.Tombstones, Status: n.status, Vouch: n.enroller.Vouch, Plans: n.plans,
		Examiner: &examine.Examiner{
			Plan: p, Dial: new(net.Dialer).DialContext, Policy: func() nodeapi.Policy { return nodeapi.Policy{} },
			Trouble: func(context.Context, string) (string, bool) { return "", false },
		},
	}
	go func() { slog.Error("the node API has ended", "error", api.Serve(ctx, listener)) }()
	go n.follower.Run(ctx)
	return n, nil
}

// status has as many steps as a worker's, so that it is as large.
func (n *node) status() nodeapi.Status {
	status := nodeapi.Status{
		Identity: n.plan.Node.Identity, Cluster: n.plan.Cluster.Name, Serial: n.plans.Running.Ref.Serial,
		Time: time.Now(), Started: n.started, Joined: n.joined.Load(), Plan: n.plans.Status(),
	}
	for _, name := range []nodeapi.StepName{
		nodeapi.StepClock, nodeapi.StepAddress, nodeapi.StepHost, nodeapi.StepPackages, nodeapi.StepSettings, nodeapi.StepInstall, nodeapi.StepRuntime,
		nodeapi.StepAPIAccess, nodeapi.StepPlan, nodeapi.StepEnrol, nodeapi.StepKubelet, nodeapi.StepNetwork, nodeapi.StepReady,
	} {
		status.Steps = append(status.Steps, nodeapi.Step{
			Name: name, Done: status.Joined, Since: n.started, FirstDone: n.started, Began: n.started, Waited: []nodeapi.Waited{{For: string(name), Seconds: 1}},
		})
	}
	return status
}

// persist tries as a step does, and gives up where an operator would.
func persist(ctx context.Context, try func(context.Context) error) error {
	for began := time.Now(); ; live.Pause(ctx, live.Backoff(time.Since(began), time.Second), nil) {
		if err := try(ctx); err == nil || time.Since(began) > 3*time.Minute {
			return err
		}
	}
}

// join returns once the node has its plan and its certificate, and the approver has labelled its Node.
func (n *node) join(ctx context.Context, server string) (err error) {
	picture := &n.follower.Picture
	picture.Until(ctx, func() bool { return len(picture.Get().Ready()) > 0 })
	n.enroller.Server = server
	if err := errors.Join(
		persist(ctx, n.plans.Decide),
		persist(ctx, func(ctx context.Context) error { return n.enroller.Ensure(ctx, picture.Get().Lineage.Cluster) }),
	); err != nil {
		return fmt.Errorf("%s: %w", n.plan.Node.Name, err)
	}
	if n.api, err = kube.FromFile(server, filepath.Join(n.root, plan.KubeletCertPath)); err != nil {
		return err
	}
	if err := persist(ctx, n.register); err != nil {
		return err
	}
	name := n.plan.Node.Name
	own := n.api.MirrorNodes()
	own.Only(name)
	go own.Run(ctx)
	go n.api.MirrorPolicies().Run(ctx)
	go n.api.MirrorPods(name).Run(ctx)
	go n.report(ctx)
	own.Changed.Until(ctx, func() bool { return own.Get(name) != nil && approver.Declared(own.Get(name), n.plan.SignedRecord) })
	return nil
}

func (n *node) register(ctx context.Context) error {
	_, err := n.api.Nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.plan.Node.Name}, Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.plan.Node.Addresses[0].String()}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v" + n.plan.Versions().Kubelet.String()},
	}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (n *node) report(ctx context.Context) {
	for pause := rand.N(reportEvery); live.Pause(ctx, pause, nil); pause = reportEvery {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().UTC().Format(time.RFC3339))
		if _, err := n.api.Nodes.Patch(ctx, n.plan.Node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			slog.Error("reporting the Node", "error", err)
		}
	}
}

// followRoutes returns once the node has been told of all. It keeps none, since the tables of thousands would not fit in memory.
func (n *node) followRoutes(ctx context.Context, seen func(nodeapi.Site)) {
	told := make(chan struct{})
	tell := sync.OnceFunc(func() { close(told) })
	routes := &sites.Follower{Picture: &n.follower.Picture, Peers: n.peers, Cluster: n.plan.Cluster.PodRanges, List: n.api.ListNodes, Apply: func(change nodeapi.Sites) {
		for _, site := range change.Set {
			seen(site)
		}
		if change.Digest != "" {
			tell()
		}
	}}
	go routes.Run(ctx, n.follower.Picture.Get().Lineage.Cluster)
	<-told
	n.joined.Store(true)
}
