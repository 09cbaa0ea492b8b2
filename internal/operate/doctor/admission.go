package doctor

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// csrPatience is far more than the approver needs, even to find that a node is unreachable.
const csrPatience = 15 * time.Second

var failedWebhook = regexp.MustCompile(`failed calling webhook \\*"([^"\\]+)`)

// webhooks names those whose pods are down, and any other that a node's own error names.
func webhooks(e Evidence) []finding {
	victims := map[string][]string{}
	for _, n := range e.Nodes {
		texts := slices.Clone(n.Status.Warnings)
		for _, step := range n.Status.Steps {
			texts = append(texts, step.Wait.Error)
		}
		for _, match := range failedWebhook.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
			victims[match[1]] = slices.Compact(append(victims[match[1]], n.Name()))
		}
	}
	var found []finding
	for _, hook := range e.Kubernetes.DeadWebhooks {
		stopsNodes := slices.ContainsFunc(hook.Resources, func(resource string) bool {
			name, _, _ := strings.Cut(resource, "/")
			return name == "nodes" || name == "certificatesigningrequests" || name == "leases"
		})
		found = append(found, finding{level: levelEnrol, holdsAll: stopsNodes, alsoHolds: victims[hook.Name], Cause: Cause{
			Kind: KindWebhook, Warning: !stopsNodes && victims[hook.Name] == nil,
			Text: fmt.Sprintf("the webhook %s fails closed, and its Service %s has no ready pod, so the API refuses changes to %s",
				hook.Name, hook.Service, list(slices.Compact(slices.Sorted(slices.Values(hook.Resources))))),
			Remedy: "bring its pods back; if it keeps them from starting, set failurePolicy: Ignore with `kubectl edit " + hook.Configuration + "`",
		}})
		delete(victims, hook.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(victims)) {
		found = append(found, finding{level: levelEnrol, alsoHolds: victims[name], Cause: Cause{
			Kind: KindWebhook, Text: "the webhook " + name + " fails closed, and the API server cannot call it",
			Remedy: "repair it, or set failurePolicy: Ignore in its configuration",
		}})
	}
	return found
}

// requests looks at each node's newest CSR for each signer: an older one has been overtaken.
func requests(e Evidence) []finding {
	type subject struct{ node, signer string }
	newest := map[subject]certificatesv1.CertificateSigningRequest{}
	for _, csr := range e.Kubernetes.CSRs {
		key := subject{requester(csr), csr.Spec.SignerName}
		last, known := newest[key]
		// Times are in whole seconds, and within one, success has the last word.
		if order := csr.CreationTimestamp.Compare(last.CreationTimestamp.Time); !known || order > 0 || order == 0 && len(csr.Status.Certificate) > 0 {
			newest[key] = csr
		}
	}
	var found []finding
	for _, n := range e.Nodes {
		for _, signer := range []string{certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeletServingSignerName} {
			csr, filed := newest[subject{n.Name(), signer}]
			if !filed || len(csr.Status.Certificate) > 0 {
				continue
			}
			if f, stuck := judgeRequest(n, csr, e.Kubernetes.Now); stuck {
				// A node that works has a certificate still; or the CSR is not the machine's own.
				f.symptom, f.Warning = true, n.Done(nodeapi.StepReady) && n.KubeletError == nil
				// A kubelet that has stopped asking needs no other, as when a restore has shown it an earlier address for a moment.
				abandoned := signer == certificatesv1.KubeletServingSignerName && denied(csr) && e.Kubernetes.Now.Sub(csr.CreationTimestamp.Time) > kubeletAsksWithin
				if !f.Warning || !abandoned {
					found = append(found, f)
				}
			}
		}
	}
	return found
}

// kubeletAsksWithin is well over the 32 seconds after which a kubelet that was denied asks again.
const kubeletAsksWithin = time.Minute

func denied(csr certificatesv1.CertificateSigningRequest) bool {
	return slices.ContainsFunc(csr.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
		return c.Type == certificatesv1.CertificateDenied
	})
}

// requester returns the node's name from system:node:NAME or rekindle:node:NAME:GENERATION.
func requester(csr certificatesv1.CertificateSigningRequest) string {
	if parts := strings.Split(csr.Spec.Username, ":"); len(parts) >= 3 && parts[1] == "node" {
		return parts[2]
	}
	return ""
}

func judgeRequest(n *Node, csr certificatesv1.CertificateSigningRequest, now time.Time) (finding, bool) {
	text, remedy := "is pending", "check that firstboot runs on a control-plane node, and see its warnings"
	for _, condition := range csr.Status.Conditions {
		if condition.Type != certificatesv1.CertificateApproved {
			f := fault(KindCSR, levelEnrol, n, fmt.Sprintf("its CSR %s was %s (%s): %s", csr.Name, strings.ToLower(string(condition.Type)), condition.Reason, condition.Message),
				"put that right, and the node asks again by itself")
			f.brief = "its CSR was denied"
			return f, true
		}
		text, remedy = "is approved and not signed", "see `rekindle logs` of kube-controller-manager on the control-plane nodes"
	}
	f := fault(KindCSR, levelEnrol, n, "its CSR "+csr.Name+" "+text, remedy)
	f.brief = "its CSR " + text
	return f, now.Sub(csr.CreationTimestamp.Time) > csrPatience
}
