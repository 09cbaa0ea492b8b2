package schema

import (
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The values of keys that are left out. The loader uses them, and each key names its own with defaultsTo, which puts
// it into the JSON Schema and the manual.
const (
	DefaultCertLifetime     = 8760 * time.Hour
	DefaultCloudProvider    = "none"
	DefaultAdminGroup       = "rekindle:admins"
	DefaultPodSecurity      = plan.Baseline
	DefaultMetrics          = false
	DefaultKubeProxyEnabled = true
	DefaultCoreDNSEnabled   = true
	DefaultCoreDNSReplicas  = 2
	DefaultNetworkPolicy    = true
	DefaultSnapshotsEvery   = 6 * time.Hour
	DefaultSnapshotsKeep    = 8
	DefaultEndpointPort     = 6443
	DefaultNodePrefixIPv4   = 24
	DefaultNodePrefixIPv6   = 64
	DefaultDNSDomain        = "cluster.local"
	DefaultCNI              = "builtin"
	DefaultSeed             = spec.SeedFirstboot // if there is no artifacts.url
	DefaultOffline          = false

	DefaultRole        = spec.Worker
	DefaultArch        = spec.AMD64
	DefaultPlatform    = spec.Metal
	DefaultBondMode    = "active-backup" // it needs nothing of the switch
	DefaultFileMode    = fs.FileMode(0o644)
	DefaultForgetAfter = "never"
)

// The default ranges, for IPv4 and for IPv6.
var (
	DefaultPods     = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:10:244::/56")}
	DefaultServices = []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16"), netip.MustParsePrefix("fd00:10:96::/112")}
)

// fallback is what holds when a key is left out: a value, a rule, or a value with an exception.
type fallback struct {
	values []string // as a user would write them; only a list has several
	rule   string   // in words, where other keys decide
}

// defaultValue is a type in which the loader takes a default.
type defaultValue interface {
	~string | bool | int | time.Duration | fs.FileMode | netip.Prefix
}

func defaultsTo[T defaultValue](values ...T) fallback {
	var f fallback
	for _, value := range values {
		written := fmt.Sprint(value)
		switch v := any(value).(type) {
		case time.Duration:
			if v%time.Hour == 0 {
				written = fmt.Sprintf("%dh", v/time.Hour)
			}
		case fs.FileMode:
			written = fmt.Sprintf("%04o", uint32(v))
		}
		f.values = append(f.values, written)
	}
	return f
}

// except adds the case in which the value does not hold.
func (f fallback) except(rule string) fallback {
	f.rule = rule
	return f
}

// String returns the default for people to read, or nothing if the key has none.
func (f fallback) String() string {
	values := strings.Join(f.values, ", ")
	if values != "" && f.rule != "" {
		return values + ", " + f.rule
	}
	return values + f.rule
}

// DefaultFirmware is that of a machine with a BMC.
const DefaultFirmware = "uefi"
