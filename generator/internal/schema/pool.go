package schema

import "slices"

var pool = &key{shape: object, machine: true, keys: slices.Concat(poolKeys, slices.DeleteFunc(slices.Clone(nodeKeys), func(k *key) bool {
	return !AppliesToPools(k.name)
}))}

var poolKeys = []*key{
	{name: "name", required: true, doc: "The pool's name: letters, digits and dashes. A clone calls itself by it, a dash and its MAC address."},
	{name: "ranges", shape: list, elem: lines, required: true, doc: "The ranges in which the clones get their addresses, at least one for each IP family of the nodes. The pool's config works nowhere else."},
	{name: "forgetAfter", fallback: defaultsTo(DefaultForgetAfter),
		doc: "How long a clone may be gone before its Node is deleted, such as `1h`."},
}

const linkOfClones = "remove it; clones take their network from DHCP or the image"

// oneMachine lists the node keys that describe a single machine, with what to do in a pool.
var oneMachine = map[string]string{
	"name":      "", // a pool has its own
	"roles":     "remove it; clones are workers",
	"address":   "give the clones' addresses as ranges",
	"mac":       "remove it; each clone has its own",
	"interface": linkOfClones,
	"mtu":       linkOfClones,
	"gateway":   linkOfClones,
	"dns":       linkOfClones,
	"bond":      linkOfClones,
	"vlan":      linkOfClones,
	"links":     linkOfClones,
	"bmc":       "remove it; the hypervisor powers clones",
	"etcdDisk":  "remove it; clones run no etcd",
	"image":     "remove it; clones start from their template",
	"install":   "remove it, and declare the machines that netboot under nodes",
}

// AppliesToPools reports whether a pool may have a node key, and takes it from the defaults.
func AppliesToPools(name string) bool {
	_, single := oneMachine[name]
	return !single
}
