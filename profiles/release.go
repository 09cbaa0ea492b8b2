package profiles

// The minor versions of Kubernetes 1 that have a profile.
const (
	OldestMinor = 33
	NewestMinor = 37
)

// Release names the versions that go with one minor version of Kubernetes. None has a leading v.
type Release struct {
	Minor int
	// Patch is used when the cluster file names none.
	Patch                              int
	Etcd, Containerd, Runc, CNIPlugins string
	Pause, CoreDNS                     string
}

var releases = [...]Release{
	{Minor: 33, Patch: 4, Etcd: "3.6.17", Containerd: "2.2.10", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.1", CoreDNS: "1.12.1"},
	{Minor: 34, Patch: 3, Etcd: "3.6.17", Containerd: "2.2.10", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.1", CoreDNS: "1.12.1"},
	{Minor: 35, Patch: 0, Etcd: "3.6.17", Containerd: "2.2.10", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.1", CoreDNS: "1.13.1"},
	{Minor: 36, Patch: 6, Etcd: "3.6.17", Containerd: "2.2.10", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.2", CoreDNS: "1.14.2"},
	{Minor: 37, Patch: 2, Etcd: "3.7.4", Containerd: "2.3.7", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.2", CoreDNS: "1.14.6"},
}

// Kubernetes returns the profile of Kubernetes 1.minor. For a release that has none, it returns
// the nearest profile and false.
func Kubernetes(minor int) (Release, bool) {
	r := releases[min(max(minor, OldestMinor), NewestMinor)-OldestMinor]
	return r, r.Minor == minor
}

// PauseImage is the image that holds a pod's namespaces.
func (r Release) PauseImage() string { return "registry.k8s.io/pause:" + r.Pause }

// CoreDNSImage is the image of the cluster's DNS servers.
func (r Release) CoreDNSImage() string { return "registry.k8s.io/coredns/coredns:v" + r.CoreDNS }
