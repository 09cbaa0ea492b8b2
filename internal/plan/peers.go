package plan

import "slices"

// MergePeers returns one peer per address, sorted by address. The first name given for it wins.
func MergePeers(lists ...[]Peer) []Peer {
	var merged []Peer
	for _, peer := range slices.Concat(lists...) {
		i, found := slices.BinarySearchFunc(merged, peer, func(a, b Peer) int { return a.Address.Compare(b.Address) })
		if !found {
			merged = slices.Insert(merged, i, peer)
		} else if merged[i].Name == "" {
			merged[i] = peer
		}
	}
	return merged
}
