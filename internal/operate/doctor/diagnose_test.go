package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// world is the evidence of a cluster, for a test to spoil.
type world struct {
	Evidence
	named map[string]*Node
}

// healthy has three control planes and some workers.
func healthy(workers int) *world {
	w := &world{Evidence: Evidence{Kubernetes: Kubernetes{Now: noon}}}
	address := netip.MustParseAddr("192.0.2.0")
	for i := range 3 + workers {
		address = address.Next()
		n := &Node{Answer: fleet.Answer{Reach: fleet.Answering, Node: fleet.Node{Address: address}}}
		n.Node.Identity = pki.Identity{Name: fmt.Sprint("w-", i-2), Roles: []pki.Role{pki.Worker}}
		steps := []nodeapi.StepName{nodeapi.StepPackages, nodeapi.StepInstall, nodeapi.StepAPIAccess, nodeapi.StepEnrol, nodeapi.StepKubelet, nodeapi.StepReady}
		if i < 3 {
			n.Node.Identity = pki.Identity{Name: fmt.Sprint("cp-", i+1), Roles: []pki.Role{pki.ControlPlane, pki.Etcd}}
			n.Status.Etcd = &nodeapi.EtcdState{Holds: nodeapi.HoldsData, Running: true, Quorum: true, MemberID: uint64(i + 1)}
			steps = slices.Insert(steps, 2, nodeapi.StepEtcd, nodeapi.StepAPIServer)
		}
		for _, step := range steps {
			n.Status.Steps = append(n.Status.Steps, nodeapi.Step{Name: step, Done: true})
		}
		n.Status.Time, n.Exam.MachineID, n.Exam.Listening = noon, n.Name(), nodeapi.ProbedPorts()
		w.Nodes = append(w.Nodes, n)
	}
	w.named = byName(w.Nodes)
	for name, targets := range assignTargets(w.Nodes) {
		for _, target := range targets {
			path := nodeapi.Path{To: target.Peer}
			for _, port := range target.Ports {
				path.Ports = append(path.Ports, nodeapi.Probe{Port: port, Outcome: nodeapi.PortOpen})
			}
			w.named[name].Exam.Paths = append(w.named[name].Exam.Paths, path)
		}
	}
	return w
}

func (w *world) waitAt(step nodeapi.StepName, what string, names ...string) {
	for _, name := range names {
		n := w.named[name]
		for i := slices.IndexFunc(n.Status.Steps, func(s nodeapi.Step) bool { return s.Name == step }); i < len(n.Status.Steps); i++ {
			n.Status.Steps[i].Done, n.Status.Steps[i].Wait = false, nodeapi.Wait{For: what}
		}
		if step == nodeapi.StepEtcd {
			n.Status.Etcd.Quorum = false
		}
	}
}

var apiService, dnsService, dnsPod = netip.MustParseAddr("10.96.0.1"), netip.MustParseAddr("10.96.0.10"), netip.MustParseAddr("10.244.1.2")

func (w *world) failTraffic(from string, to ...netip.Addr) {
	w.Kubernetes.API.Address, w.Kubernetes.DNS = apiService, Service{Address: dnsService, Endpoints: []Endpoint{{Address: dnsPod, Node: "w-2"}}}
	report := &nodeapi.TrafficReport{Failed: map[netip.Addr]string{}}
	for _, address := range to {
		report.Failed[address] = "no answer"
	}
	w.named[from].Exam.Traffic = report
}

func (w *world) vip(holder, obstacle string) {
	w.Status.VIPs = []status.VIP{{Address: netip.MustParseAddr("192.0.2.100"), Holders: strings.Fields(holder)}}
	for _, n := range w.Nodes[:3] {
		n.Status.VIP = &nodeapi.VIPState{Address: w.Status.VIPs[0].Address, Held: n.Name() == holder, Error: obstacle}
	}
}

func (w *world) paths(change func(from string, path *nodeapi.Path)) {
	for _, n := range w.Nodes {
		for i := range n.Exam.Paths {
			change(n.Name(), &n.Exam.Paths[i])
		}
	}
}

// shut changes the probes of a port, or with zero of all, from one node to another; "*" is any.
func (w *world) shut(from, to string, port uint16, outcome nodeapi.Outcome) {
	w.paths(func(caller string, path *nodeapi.Path) {
		for i, probe := range path.Ports {
			if (from == "*" || from == caller) && (to == "*" || to == path.To.Name) && (port == 0 || port == probe.Port) {
				path.Ports[i].Outcome = outcome
			}
		}
	})
}

func (w *world) silence(reach fleet.Reach, err error, names ...string) {
	for _, name := range names {
		*w.named[name] = Node{Answer: fleet.Answer{Node: w.named[name].Node, Reach: reach, Err: err}}
	}
}

func (w *world) powerOff(names ...string) {
	w.silence(fleet.Off, errors.New("no route to host"), names...)
	for _, name := range names {
		w.shut("*", name, 0, nodeapi.PortSilent)
	}
}

func (w *world) csr(user string, age time.Duration, verdict certificatesv1.RequestConditionType, issued bool) {
	csr := certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: "csr-1", CreationTimestamp: metav1.NewTime(noon.Add(-age))}}
	csr.Spec.Username, csr.Spec.SignerName = user, certificatesv1.KubeAPIServerClientKubeletSignerName
	if verdict != "" {
		csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: verdict, Reason: "NotVouched", Message: "it is not its own"}}
	}
	if issued {
		csr.Status.Certificate = []byte("certificate")
	}
	w.Kubernetes.CSRs = append(w.Kubernetes.CSRs, csr)
}

// policy makes one that denies all ingress in a namespace, and gives every node a state.
func (w *world) policy(namespace string, state nodeapi.PolicyState) {
	policy := networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}}}
	policy.Namespace, policy.Name = namespace, "deny"
	w.Kubernetes.Policies = append(w.Kubernetes.Policies, policy)
	for _, n := range w.Nodes {
		n.Exam.Policy.State = state
	}
}

func (w *world) diagnose() Report {
	for _, n := range w.Nodes {
		step, waiting := n.Status.Current()
		w.Status.Nodes = append(w.Status.Nodes, status.Row{Name: n.Name(), Joined: n.Answered() && !waiting, Step: step.Name, Wait: step.Wait})
	}
	return Diagnose(w.Evidence)
}

// outline gives each cause as "KIND NODES > CONSEQUENCE'S NODES > ...", and marks a warning with "?".
func outline(r Report) []string {
	var lines []string
	for _, cause := range r.Causes {
		line := strings.TrimSpace(string(cause.Kind) + " " + strings.Join(cause.Nodes, ","))
		if cause.Warning {
			line = "?" + line
		}
		for _, effect := range cause.Consequences {
			line += " > " + strings.Join(effect.Nodes, ",")
		}
		lines = append(lines, line)
	}
	return lines
}

func TestDiagnose(t *testing.T) {
	fullDisk := []nodeapi.Disk{{Paths: []string{plan.EtcdDir}, Total: 1 << 30}}
	failing := func(unit, text string) []nodeapi.FailingUnit { return []nodeapi.FailingUnit{{Name: unit, Error: text}} }
	for _, test := range []struct {
		name  string
		spoil func(*world)
		want  []string
		says  string
	}{
		{"nothing is wrong", func(*world) {}, nil, "no faults, no warnings"},
		{"a worker's pods are cut off from another's, and so from DNS", func(w *world) { w.failTraffic("w-1", dnsPod, dnsService) },
			[]string{"traffic w-1"}, "the DNS pod 10.244.1.2 on w-2"},
		{"a DNS pod outlasts its Node", func(w *world) {
			w.failTraffic("w-1", dnsPod)
			w.Kubernetes.DNS.Endpoints[0].Node = "removed"
		}, []string{"traffic w-1"}, "whose Node is gone"},
		{"a machine that is off explains a DNS pod that does not answer", func(w *world) {
			w.failTraffic("w-1", dnsPod, dnsService)
			w.powerOff("w-2")
		}, []string{"off w-2 > w-1"}, "power it on"},
		{"without a policy, nobody misses an enforcer", func(w *world) { w.named["w-1"].Exam.Policy.State = nodeapi.PolicyNoEnforcer }, nil, "no faults"},
		{"a node without its enforcer stops the probe too", func(w *world) {
			w.policy("shop", nodeapi.PolicyEnforced)
			w.named["w-1"].Exam.Policy.State = nodeapi.PolicyNoEnforcer
			w.failTraffic("w-1", dnsPod, dnsService)
		}, []string{"network-policy w-1 > w-1"}, "shop/deny are not enforced: its enforcer does not run"},
		{"policies are turned off, and there is one", func(w *world) { w.policy("shop", nodeapi.PolicyOff) },
			[]string{"network-policy cp-1,cp-2,cp-3,w-1,w-2"}, "network.policy is false"},
		{"policies are for the user's network", func(w *world) {
			w.policy("shop", nodeapi.PolicyOff)
			w.OwnNetwork = true
		}, nil, "whether NetworkPolicies are enforced, since"},
		{"a node of the last release enforces none", func(w *world) {
			w.policy("shop", nodeapi.PolicyEnforced)
			w.named["w-2"].Exam.Policy.State = ""
		}, []string{"network-policy w-2"}, "a firstboot that enforces none"},
		{"a policy guards DNS", func(w *world) {
			w.policy("kube-system", nodeapi.PolicyEnforced)
			w.Kubernetes.DNS = Service{Address: dnsService, Endpoints: []Endpoint{{Address: dnsPod}}}
		}, nil, "kube-system/deny may let only real pods"},
		{"Services do not work", func(w *world) { w.failTraffic("w-1", apiService, dnsService) }, []string{"traffic w-1"}, "`rekindle logs w-1 kube-proxy`"},
		{"DNS has lost its pods", func(w *world) { w.Kubernetes.DNS = Service{Address: dnsService} }, []string{"traffic"}, "no ready pod"},
		{"a new cluster's DNS has yet to start", func(w *world) { w.Kubernetes.DNS = Service{Address: dnsService, Created: noon} }, []string{"?traffic"}, "no ready pod"},
		{"an API server is older than its plan", func(w *world) {
			for name, says := range map[string]string{"cp-1": "v1.37.2+vendor", "cp-2": "v1.36.3"} {
				n := w.named[name]
				n.APIServer, n.Status.Joined, n.Status.Plan.Versions.APIServer = says, true, plan.Version{Major: 1, Minor: 37, Patch: 2}
			}
		}, []string{"version cp-2"}, "it is 1.36.3, and the node's plan has 1.37.2"},
		{"a worker still runs an API server", func(w *world) {
			w.Kubernetes.API.Endpoints = []Endpoint{{Address: w.named["cp-1"].Node.Address}, {Address: w.named["w-1"].Node.Address}}
		}, []string{"endpoint"}, "at 192.0.2.4"},
		{"a Node that nothing declares, and one that is cordoned", func(w *world) {
			w.Kubernetes.Nodes = []corev1.Node{
				{ObjectMeta: metav1.ObjectMeta{Name: "cp-1"}}, {ObjectMeta: metav1.ObjectMeta{Name: "old"}},
				{ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{Unschedulable: true}},
			}
		}, []string{"?node old", "?node w-1"}, "`kubectl uncordon`"},
		{"a VIP that is held", func(w *world) { w.vip("cp-2", "") }, nil, "no faults, no warnings"},
		{"a VIP that nobody can hold", func(w *world) { w.vip("", "the VIP is outside its network") }, []string{"vip"}, "cp-3: the VIP is outside"},
		{"a VIP that leads elsewhere", func(w *world) {
			w.vip("cp-2", "")
			w.named["cp-2"].VIPError = "connection refused"
		}, []string{"?vip cp-2"}, "no other machine has that address"},
		{"a lost quorum explains a VIP that nobody holds", func(w *world) {
			w.vip("", "its API server is not ready")
			w.powerOff("cp-2", "cp-3")
			w.waitAt(nodeapi.StepEtcd, "etcd quorum", "cp-1")
		}, []string{"off cp-2,cp-3 > cp-1 > "}, "so: nobody holds the VIP 192.0.2.100"},
		{"machines that are off explain the lost quorum and all that waits for it", func(w *world) {
			w.powerOff("cp-2", "cp-3")
			w.waitAt(nodeapi.StepEtcd, "etcd quorum", "cp-1")
			w.waitAt(nodeapi.StepAPIAccess, "a ready API server", "w-1", "w-2")
		}, []string{"off cp-2,cp-3 > cp-1 > w-1,w-2"}, "power it on"},
		{"a control plane that is off explains nothing while the others serve", func(w *world) {
			w.powerOff("cp-3")
			w.waitAt(nodeapi.StepReady, "its Node to be Ready", "w-1")
		}, []string{"off cp-3", "wait w-1"}, "`rekindle logs w-1`"},
		{"etcd's wait explains the workers'", func(w *world) {
			w.waitAt(nodeapi.StepEtcd, "etcd quorum", "cp-1", "cp-2", "cp-3")
			w.waitAt(nodeapi.StepAPIAccess, "a ready API server", "w-1", "w-2")
		}, []string{"etcd cp-1,cp-2,cp-3 > w-1,w-2"}, "etcd quorum"},
		{"a download that is under way comes after real faults", func(w *world) {
			w.waitAt(nodeapi.StepInstall, "the download of kubelet", "w-1")
			w.shut("*", "w-2", plan.KubeletPort, nodeapi.PortSilent)
		}, []string{"port w-2", "download w-1"}, "the download of kubelet"},
		{"a missing package is not put down to etcd", func(w *world) {
			w.waitAt(nodeapi.StepEtcd, "etcd quorum", "cp-1", "cp-2", "cp-3")
			w.waitAt(nodeapi.StepAPIAccess, "an API server", "w-2")
			w.waitAt(nodeapi.StepPackages, "the package open-iscsi", "w-1")
		}, []string{"etcd cp-1,cp-2,cp-3 > w-2", "wait w-1"}, "the package open-iscsi"},
		{"another cluster is not off", func(w *world) {
			w.silence(fleet.Foreign, &nodeapi.ForeignError{Cluster: "staging", Node: "w-1"}, "w-1")
			w.powerOff("w-2")
		}, []string{"other-cluster w-1", "off w-2"}, `cluster "staging"`},
		{"a machine that only this computer cannot reach is not off", func(w *world) {
			w.silence(fleet.Off, errors.New("timeout"), "w-1")
		}, []string{"port w-1"}, "blocked from this computer"},
		{"a machine at another address", func(w *world) {
			w.powerOff("w-1")
			w.named["w-1"].Elsewhere = fleet.Answer{Reach: fleet.Answering, Node: fleet.Node{Address: netip.MustParseAddr("192.0.2.99")}}
			w.csr("rekindle:node:w-1:1", time.Second, certificatesv1.CertificateDenied, false)
		}, []string{"address w-1 > w-1"}, "up at 192.0.2.99"},
		{"a port that is blocked both ways is put down to one node", func(w *world) {
			w.shut("*", "cp-3", plan.EtcdPeerPort, nodeapi.PortSilent)
			w.shut("cp-3", "*", plan.EtcdPeerPort, nodeapi.PortSilent)
			w.waitAt(nodeapi.StepEtcd, "quorum", "cp-3")
		}, []string{"port cp-3 > cp-3"}, "2380 (etcd's peers) is blocked between it and cp-1 and cp-2"},
		{"a port that refuses while its program listens is blocked", func(w *world) {
			w.shut("*", "w-1", plan.KubeletPort, nodeapi.PortRefused)
			w.named["w-1"].KubeletError = &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "connection refused"}
		}, []string{"port w-1 > w-1"}, "logs and exec fail"},
		{"the port of a program that has crashed is not blocked", func(w *world) {
			w.shut("*", "w-1", plan.KubeletPort, nodeapi.PortRefused)
			w.named["w-1"].Exam.Listening, w.named["w-1"].Exam.FailingUnits = nil, failing(plan.KubeletUnit, "unknown flag")
			w.waitAt(nodeapi.StepKubelet, "kubelet to stay up", "w-1")
		}, []string{"unit w-1 > w-1"}, "kubelet fails: unknown flag"},
		{"a node that is cut off", func(w *world) {
			w.shut("*", "w-1", 0, nodeapi.PortSilent)
			w.shut("w-1", "*", 0, nodeapi.PortSilent)
			w.waitAt(nodeapi.StepAPIAccess, "a ready API server", "w-1")
		}, []string{"cut-off w-1 > w-1"}, "no connection gets through"},
		{"a firewall between workers may be meant", func(w *world) {
			w.shut("w-1", "w-2", 0, nodeapi.PortSilent)
		}, []string{"?cut-off w-2"}, "no faults"},
		{"a small MTU explains a node that hangs", func(w *world) {
			w.silence(fleet.Failing, errors.New("timeout"), "w-1")
			w.paths(func(_ string, path *nodeapi.Path) {
				if path.To.Name == "w-1" {
					path.Loss = nodeapi.PacketLoss{Passes: 1400, Dropped: 1420}
				}
			})
		}, []string{"mtu w-1"}, "mtu: 1400"},
		{"a full disk explains a crash, and comes before another node's", func(w *world) {
			w.named["cp-1"].Exam.FailingUnits = failing(plan.APIServerUnit, "bad flag")
			w.named["cp-3"].Exam.Disks, w.named["cp-3"].Exam.FailingUnits = fullDisk, failing(plan.EtcdUnit, "no space left")
			w.waitAt(nodeapi.StepEtcd, "etcd to start", "cp-3")
		}, []string{"disk cp-3 > cp-3 > cp-3", "unit cp-1"}, "/var/lib/etcd is full"},
		{"a user's unit explains no wait", func(w *world) {
			w.named["w-1"].Exam.FailingUnits = failing("backup.service", "\x1b[2Jno target")
			w.waitAt(nodeapi.StepReady, "its Node to be Ready", "w-1")
		}, []string{"wait w-1", "unit w-1"}, "backup fails: [2Jno target"},
		{"clocks are compared with the nodes' own", func(w *world) {
			for _, n := range w.Nodes {
				n.Offset = time.Hour
			}
			w.named["w-1"].Offset += 10 * time.Second
			w.named["w-2"].Offset -= 10 * time.Minute
		}, []string{"clock w-2", "?clock w-1", "?clock"}, "10m0s behind the others'"},
		{"a slow answer is not a wrong clock", func(w *world) {
			w.named["w-1"].Offset, w.named["w-1"].Slack = 3*time.Second, 3*time.Second
		}, nil, ""},
		{"certificates", func(w *world) {
			w.named["cp-1"].Exam.Certificates = []nodeapi.Certificate{{Path: "/a.pem", NotAfter: noon.Add(time.Hour), Overdue: noon.Add(time.Minute)}}
			w.named["w-1"].Exam.Certificates = []nodeapi.Certificate{{Path: "/b.pem", NotAfter: noon.Add(time.Hour), Overdue: noon.Add(-time.Minute)}}
			w.named["w-2"].Exam.Certificates = []nodeapi.Certificate{{Path: "/c.pem", NotAfter: noon.Add(-time.Minute), Overdue: noon.Add(-time.Hour)}}
		}, []string{"certificate w-2", "?certificate w-1"}, "/c.pem expired"},
		{"an alarm is named once", func(w *world) {
			for _, n := range etcdNodes(w.Evidence) {
				n.Exam.Etcd = nodeapi.EtcdSpace{Size: 100, Quota: 100, Alarms: []nodeapi.EtcdAlarm{{Name: nodeapi.AlarmNoSpace, MemberID: 2}}}
				n.Status.Warnings = []string{"etcd reports: memberID:2 alarm:NOSPACE"}
			}
			w.waitAt(nodeapi.StepEnrol, "the API to take its CSR", "w-1")
		}, []string{"etcd-alarm cp-2 > w-1"}, "quota-backend-bytes"},
		{"a database near its quota, and a slow disk", func(w *world) {
			w.named["cp-1"].Exam.Etcd = nodeapi.EtcdSpace{Size: 90 << 20, InUse: 85 << 20, Quota: 100 << 20}
			w.named["cp-2"].Exam.Sync = 40 * time.Millisecond
		}, []string{"?etcd-quota cp-1", "?slow-disk cp-2"}, "40.0 ms"},
		{"a denied serving CSR counts while the kubelet goes on asking", func(w *world) {
			w.csr("system:node:w-1", 2*time.Minute, certificatesv1.CertificateDenied, false)
			w.csr("system:node:w-2", time.Second, certificatesv1.CertificateDenied, false)
			for i := range w.Kubernetes.CSRs {
				w.Kubernetes.CSRs[i].Spec.SignerName = certificatesv1.KubeletServingSignerName
			}
		}, []string{"?csr w-2"}, "was denied"},
		{"only a node's newest CSR counts, once it is late", func(w *world) {
			w.csr("rekindle:node:cp-1:1", time.Minute, certificatesv1.CertificateDenied, false)
			w.csr("rekindle:node:cp-1:1", time.Second, certificatesv1.CertificateApproved, true)
			w.csr("system:node:cp-2", time.Second, "", false)
			w.csr("system:node:w-1", time.Minute, "", false)
			w.csr("rekindle:node:w-2:1", time.Second, certificatesv1.CertificateDenied, false)
			w.waitAt(nodeapi.StepReady, "the API server to reach its kubelet", "w-2")
		}, []string{"csr w-2 > w-2", "?csr w-1"}, "denied (NotVouched): it is not its own"},
		{"a dead webhook is a fault if it holds up nodes", func(w *world) {
			w.Kubernetes.DeadWebhooks = []Webhook{{Name: "a.example.com", Resources: []string{"pods"}}, {Name: "b.example.com", Resources: []string{"nodes/status"}}}
			w.waitAt(nodeapi.StepReady, "the kubelet to register its Node", "w-1")
		}, []string{"webhook > w-1", "?webhook"}, "webhook b.example.com fails closed"},
		{"a webhook that only a node's error names", func(w *world) {
			w.waitAt(nodeapi.StepEnrol, "the API to take its CSR", "w-1")
			w.named["w-1"].Status.Steps[2].Wait.Error = `failed calling webhook \"c.example.com\": timeout`
		}, []string{"webhook > w-1"}, "webhook c.example.com"},
		{"clones", func(w *world) { w.named["w-2"].Exam.MachineID = "w-1" }, []string{"?machine-id w-1,w-2"}, "share a machine ID"},
		{"what was not looked at is said", func(w *world) { w.named["w-1"].ExamError = errors.New("EOF") }, nil, "not checked: the disks, units and paths of w-1: EOF"},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := healthy(2)
			test.spoil(w)
			report := w.diagnose()
			var text strings.Builder
			if err := report.WriteText(&text); err != nil {
				t.Fatal(err)
			}
			if got := outline(report); !slices.Equal(got, test.want) || !strings.Contains(text.String(), test.says) {
				t.Errorf("got %q, want %q, saying %q:\n%s", got, test.want, test.says, &text)
			}
			if want := len(test.want) == 0 || test.want[0][0] == '?'; report.Healthy != want {
				t.Errorf("Healthy is %t", report.Healthy)
			}
		})
	}
}

func TestALargeClusterGetsFewProbesAndOneCause(t *testing.T) {
	const workers = 5000
	w := healthy(workers)
	probed := map[string]int{}
	for _, n := range w.Nodes {
		if most := 3 + sampledPeers; !n.core() && len(n.Exam.Paths) > most {
			t.Fatalf("%s probes %d nodes, more than %d", n.Name(), len(n.Exam.Paths), most)
		}
		for _, path := range n.Exam.Paths {
			if n.core() {
				probed[path.To.Name]++
			}
		}
	}
	for _, n := range w.Nodes[3:] {
		if probed[n.Name()] != 1 {
			t.Fatalf("%d control planes probe %s", probed[n.Name()], n.Name())
		}
		w.waitAt(nodeapi.StepAPIAccess, "a ready API server", n.Name())
	}
	w.powerOff("cp-1", "cp-2", "cp-3")
	report := w.diagnose()
	if len(report.Causes) != 1 || len(report.Causes[0].Consequences) != 1 || len(report.Causes[0].Consequences[0].Nodes) != workers {
		t.Errorf("there are %d causes, the first of them %q", len(report.Causes), report.Causes[0].Text)
	}
}
