package profiles

// NetworkDaemon names the program that configures an OS's links.
type NetworkDaemon string

// The daemons. Netplan, on Debian and Ubuntu, drives Networkd.
const (
	Networkd       NetworkDaemon = "systemd-networkd"
	NetworkManager NetworkDaemon = "NetworkManager"
)

// PackageManager names the program that installs an OS's packages.
type PackageManager string

// The package managers.
const (
	Apt PackageManager = "apt"
	DNF PackageManager = "dnf"
)

// File is a text file.
type File struct {
	Path, Content string
}

// OS is what Rekindle knows about an operating system. Callers must not change its slices.
type OS struct {
	Name string
	// ButaneVariant and ButaneVersion select Ignition 3.4. They are empty if the OS uses cloud-init.
	ButaneVariant, ButaneVersion string
	// BinDir is writable, and systemd may run programs from it.
	BinDir string
	// ReadOnlyUsr is true if nothing under /usr can be written, unless it is BinDir's own tree.
	ReadOnlyUsr bool
	// WritableDirs, if set, are the only top-level folders that take files: / itself is read-only.
	WritableDirs []string
	Network      NetworkDaemon
	// NetworkFile is where a config writes the node's addresses, unless cloud-init does.
	NetworkFile string
	// NTPFile is where Ignition writes the time servers.
	NTPFile string
	// Chrony is true if NTPFile is chrony's, and false if it is systemd-timesyncd's.
	Chrony bool
	// TrustDir takes a CA as a file that ends in TrustSuffix, and UpdateTrust makes it count.
	TrustDir, TrustSuffix, UpdateTrust string
	// NoReboots turns off the reboot that follows an automatic update.
	NoReboots []File
	// NullLinks are linked to /dev/null, and MaskedUnits masked, to keep the image's own container
	// runtimes and reboot manager from starting.
	NullLinks, MaskedUnits []string
	// PackageManager is empty if the OS installs no packages.
	PackageManager PackageManager
	// Updater replaces a system that has no package manager.
	Updater string
	// User gets the SSH keys, unless cloud-init decides that.
	User string
	// TimePool is the vendor's own pool of time servers.
	TimePool string
	// HasNft and HasIptables say which of those programs the vendor's images have.
	HasNft, HasIptables bool
	// IptablesPackage holds iptables.
	IptablesPackage string
	// ModulesPackage, with a kernel's release after it, holds the modules that a node loads.
	ModulesPackage string
	// ModulesMissingFrom lists the releases whose images lack that package.
	ModulesMissingFrom []string
}

// UsesIgnition reports whether the OS is configured by Ignition rather than cloud-init.
func (o OS) UsesIgnition() bool { return o.ButaneVariant != "" }

func debianLike(name string, hasNft bool, modulesPackage, timePool string) OS {
	return OS{
		Name: name, BinDir: "/usr/local/bin", TimePool: timePool,
		// The name sorts before netplan's files.
		Network: Networkd, NetworkFile: "/etc/systemd/network/09-rekindle.network",
		TrustDir: "/usr/local/share/ca-certificates", TrustSuffix: ".crt", UpdateTrust: "update-ca-certificates",
		NoReboots:      []File{{"/etc/apt/apt.conf.d/99rekindle", "Unattended-Upgrade::Automatic-Reboot \"false\";\n"}},
		PackageManager: Apt, HasNft: hasNft, HasIptables: true, IptablesPackage: "iptables", ModulesPackage: modulesPackage,
	}
}

var systems = []OS{
	{
		Name: "flatcar", ButaneVariant: "flatcar", ButaneVersion: "1.1.0",
		BinDir: "/opt/bin", ReadOnlyUsr: true, Updater: "update_engine", User: "core", TimePool: "2.flatcar.pool.ntp.org",
		Network: Networkd, NetworkFile: "/etc/systemd/network/10-rekindle.network",
		NTPFile:  "/etc/systemd/timesyncd.conf.d/rekindle.conf",
		TrustDir: "/etc/ssl/certs", TrustSuffix: ".pem", UpdateTrust: "update-ca-certificates",
		NoReboots: []File{{"/etc/flatcar/update.conf", "REBOOT_STRATEGY=off\n"}},
		NullLinks: []string{"/etc/extensions/containerd-flatcar.raw", "/etc/extensions/docker-flatcar.raw"},
		HasNft:    true, HasIptables: true,
	},
	{
		Name: "fedora-coreos", ButaneVariant: "fcos", ButaneVersion: "1.5.0",
		BinDir: "/usr/local/bin", ReadOnlyUsr: true, Updater: "rpm-ostree", User: "core", TimePool: "2.fedora.pool.ntp.org",
		WritableDirs: []string{"/etc", "/var", "/home", "/mnt", "/opt", "/root", "/srv"},
		Network:      NetworkManager, NetworkFile: "/etc/NetworkManager/system-connections/rekindle.nmconnection",
		NTPFile: "/etc/chrony.conf", Chrony: true,
		TrustDir: "/etc/pki/ca-trust/source/anchors", TrustSuffix: ".pem", UpdateTrust: "update-ca-trust",
		NoReboots:   []File{{"/etc/zincati/config.d/90-rekindle.toml", "[updates]\nenabled = false\n"}},
		MaskedUnits: []string{"docker.service", "docker.socket"},
		HasNft:      true, HasIptables: true,
	},
	debianLike("debian", false, "linux-image-", "2.debian.pool.ntp.org"),
	debianLike("ubuntu", true, "linux-modules-", "ntp.ubuntu.com"),
	{
		Name: "rocky", BinDir: "/usr/local/bin", TimePool: "2.rocky.pool.ntp.org",
		Network: NetworkManager, NetworkFile: "/etc/NetworkManager/system-connections/rekindle.nmconnection",
		TrustDir: "/etc/pki/ca-trust/source/anchors", TrustSuffix: ".pem", UpdateTrust: "update-ca-trust",
		PackageManager: DNF, IptablesPackage: "iptables-nft",
		ModulesPackage: "kernel-modules-extra-", ModulesMissingFrom: []string{"10"},
	},
}

// LookupOS returns the profile of an operating system, named as in a cluster file.
func LookupOS(name string) (OS, bool) {
	for _, os := range systems {
		if os.Name == name {
			return os, true
		}
	}
	return OS{}, false
}
