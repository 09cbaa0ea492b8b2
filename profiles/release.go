package profiles

import "time"

// The minor versions of Kubernetes 1 that have a profile.
const (
	OldestMinor = 33
	NewestMinor = 37
)

// Release names the versions that go with one minor version of Kubernetes. None has a leading v.
type Release struct {
	Minor int
	// Patch, the newest that is known, is used when the cluster file names none.
	Patch int
	// EndOfLife is the day on which Kubernetes stops fixing the release.
	EndOfLife                          time.Time
	Etcd, Containerd, Runc, CNIPlugins string
	Pause, CoreDNS                     string
}

var releases = [...]Release{
	{
		Minor: 33, Patch: 13, EndOfLife: day(2026, time.June, 28),
		Etcd: "3.6.17", Containerd: "2.3.7", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.1", CoreDNS: "1.12.1",
	},
	{
		Minor: 34, Patch: 13, EndOfLife: day(2026, time.October, 27),
		Etcd: "3.6.17", Containerd: "2.3.7", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.1", CoreDNS: "1.12.1",
	},
	{
		Minor: 35, Patch: 10, EndOfLife: day(2027, time.February, 28),
		Etcd: "3.6.17", Containerd: "2.3.7", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.1", CoreDNS: "1.13.1",
	},
	{
		Minor: 36, Patch: 6, EndOfLife: day(2027, time.June, 28),
		Etcd: "3.6.17", Containerd: "2.3.7", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.2", CoreDNS: "1.14.2",
	},
	{
		Minor: 37, Patch: 2, EndOfLife: day(2027, time.October, 28),
		Etcd: "3.7.4", Containerd: "2.3.7", Runc: "1.4.4", CNIPlugins: "1.9.1", Pause: "3.10.2", CoreDNS: "1.14.6",
	},
}

func day(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// Kubernetes returns the profile of Kubernetes 1.minor. For a release that has none, it returns
// the nearest profile and false.
func Kubernetes(minor int) (Release, bool) {
	r := releases[min(max(minor, OldestMinor), NewestMinor)-OldestMinor]
	return r, r.Minor == minor
}

// PauseImage is the image that holds a pod's namespaces.
func (r Release) PauseImage() string { return "registry.k8s.io/pause:" + r.Pause }

// EnforcerVersion is that of kube-network-policies, for every release.
const EnforcerVersion = "1.1.1"

// EnforcerImage is the image of the program that enforces NetworkPolicies.
const EnforcerImage = "registry.k8s.io/networking/kube-network-policies:v" + EnforcerVersion

// CoreDNSImage is the image of the cluster's DNS servers.
func (r Release) CoreDNSImage() string { return "registry.k8s.io/coredns/coredns:v" + r.CoreDNS }
