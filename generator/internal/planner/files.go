package planner

import (
	_ "embed"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpproxy"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	fetchScriptPath = "/etc/rekindle/fetch.sh"
	fetchEnvPath    = plan.FetchEnvPath
	proxyEnvPath    = "/etc/rekindle/proxy.env"
	trustedCAsDir   = "/etc/rekindle/trusted"
	trustedCAsPath  = trustedCAsDir + "/ca.crt"

	kubeletConfigPath           = "/etc/kubernetes/kubelet-config.yaml"
	kubeletKubeconfig           = "/etc/kubernetes/kubelet.conf"
	controllerManagerKubeconfig = "/etc/kubernetes/controller-manager.conf"
	schedulerKubeconfig         = "/etc/kubernetes/scheduler.conf"
	auditPolicyPath             = "/etc/rekindle/audit-policy.yaml"
	// auditLogDir is under /var/log.
	auditLogDir = "kubernetes"
	// staticPodDir is under /etc.
	staticPodDir = "kubernetes/manifests"
)

//go:embed assets/fetch.sh
var fetchScript string

// auditPolicy logs who did what, and no object's content.
//
//go:embed assets/audit.policy
var auditPolicy string

func publicFile(path, content string) plan.File {
	return plan.File{Path: path, Mode: 0o644, Content: plan.Content(content)}
}

func secretFile(path, content string) plan.File {
	return plan.File{Path: path, Mode: 0o600, Content: plan.Content(content), Secret: true}
}

// files returns Rekindle's own files. It takes only public certificates from the secrets.
func (n node) files(s *pki.Secrets, firstboot string) ([]plan.File, error) {
	fetchEnv, fetchErr := n.fetchEnv(firstboot)
	containerd, containerdErr := n.containerdFiles()
	files := slices.Concat(n.osFiles(), n.cloneFiles(), containerd, []plan.File{
		publicFile(fetchScriptPath, fetchScript),
		fetchEnv,
		n.sliceFile(),
		publicFile(plan.KubernetesCA.CertPath(), s.KubernetesCA.Bundle()),
	})
	errs := []error{fetchErr, containerdErr}
	addYAML := func(path string, doc document.Map) {
		text, err := document.YAML(doc)
		files, errs = append(files, plan.File{Path: path, Mode: 0o600, Content: text}), append(errs, err)
	}
	addYAML(kubeletConfigPath, n.kubeletConfig())
	addYAML(kubeletKubeconfig, kubeconfig("https://"+netip.AddrPortFrom(loopback, plan.BalancerPort).String(), plan.KubeletCertPath))
	if n.Has(spec.ControlPlane) || n.Has(spec.EtcdMember) {
		files = append(files, publicFile(plan.EtcdCA.CertPath(), s.EtcdCA.Bundle()))
	}
	if n.Has(spec.ControlPlane) {
		files = append(files,
			publicFile(plan.FrontProxyCA.CertPath(), s.FrontProxyCA.Bundle()),
			publicFile(auditPolicyPath, auditPolicy),
			publicFile(plan.SigningCAPath, s.KubernetesCA[:min(1, len(s.KubernetesCA))].Bundle()),
			publicFile(plan.ClientCAPath, s.KubernetesCA.Bundle()+s.RootCA.Bundle()))
		addYAML(admissionPath, n.admissionConfig())
		addYAML(controllerManagerKubeconfig, kubeconfig(n.url("https", plan.APIServerPort), controllerManagerCert))
		addYAML(schedulerKubeconfig, kubeconfig(n.url("https", plan.APIServerPort), schedulerCert))
	}
	return files, errors.Join(errs...)
}

// kubeconfig refers to the certificate by its path, so that clients pick up a renewed one.
func kubeconfig(server, certPath string) document.Map {
	named := func(key string, value document.Map) []any { return []any{document.Map{"name": "default", key: value}} }
	return document.Map{
		"apiVersion":      "v1",
		"kind":            "Config",
		"clusters":        named("cluster", document.Map{"server": server, "certificate-authority": plan.KubernetesCA.CertPath()}),
		"users":           named("user", document.Map{"client-certificate": certPath, "client-key": certPath}),
		"contexts":        named("context", document.Map{"cluster": "default", "user": "default"}),
		"current-context": "default",
	}
}

// fetchEnv is the data of the fetch script. Whether the proxy applies is decided here, by the rule
// that firstboot follows too, since wget and older versions of curl know no ranges in no_proxy.
func (n node) fetchEnv(firstboot string) (plan.File, error) {
	env := []variable{
		{"REKINDLE_DIGEST", firstboot},
		{"REKINDLE_TARGET", n.program("firstboot")},
		{"REKINDLE_CACHE", plan.CacheDir},
		{"REKINDLE_MOUNTS", plan.SeedMountsDir},
		{"REKINDLE_URL", n.cluster.ArtifactsURL},
	}
	if len(n.TrustedCAs) > 0 {
		env = append(env, variable{"REKINDLE_CAS", trustedCAsPath})
	}
	source, err := url.Parse(n.cluster.ArtifactsURL)
	if err != nil {
		return plan.File{}, errors.New("artifacts.url is not a URL")
	}
	proxy := n.proxy()
	config := httpproxy.Config{HTTPProxy: proxy.HTTP, HTTPSProxy: proxy.HTTPS, NoProxy: proxy.NoProxy}
	via, err := config.ProxyFunc()(source)
	if err != nil {
		return plan.File{}, fmt.Errorf("choosing the proxy for artifacts.url: %w", err)
	}
	if via == nil {
		return publicFile(fetchEnvPath, environment(env)), nil
	}
	return secretFile(fetchEnvPath, environment(append(env, variable{"REKINDLE_PROXY", via.String()}))), nil
}
