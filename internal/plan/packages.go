package plan

// PackageManager names the program that installs an OS's packages.
type PackageManager string

// The package managers.
const (
	Apt PackageManager = "apt"
	DNF PackageManager = "dnf"
)

// Packages says what a node takes from its OS's repositories. Nothing is ever removed.
type Packages struct {
	Manager PackageManager `json:"manager"`
	// Declared are the node's packages in the cluster file.
	Declared []string `json:"declared,omitempty"`
	// OfProgram holds the package of each of Host.Programs, which is installed if that is missing.
	OfProgram map[string]string `json:"ofProgram,omitempty"`
	// OfModules, with the running kernel's release after it, is the package of Host.Modules.
	OfModules string `json:"ofModules,omitempty"`
}

// Updater names the program that brings an OS up to date: its package manager, or one of these.
type Updater string

// The updaters of the systems that are replaced whole, at a reboot.
const (
	UpdateEngine Updater = "update_engine"
	RPMOSTree    Updater = "rpm-ostree"
)
