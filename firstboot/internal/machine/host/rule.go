package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A Rule fits the packets that meet all its conditions. Its ranges are of one IP family.
type Rule struct {
	// From and To may be zero, but not both.
	From, To netip.Prefix
	NotTo    []netip.Prefix
	// These lists may be long, and are left out if empty.
	FromAny, NotFromAny, ToAny, NotToAny []netip.Addr
	// Link, unless it is empty, is the one by which the packet leaves, or by which one to this machine has come.
	Link string
	// TCPPort or UDPPort, unless it is zero, is the destination's.
	TCPPort, UDPPort uint16
	// Queue, unless it is zero, gets the packet in place of the table's action. With nobody to read it, that drops
	// the packet. The rule then leaves out connections that bear all the bits of Unless as their labels.
	Queue  uint16
	Unless Labels
}

// Labels are those of a connection, as the kernel lays them out.
type Labels [16]byte

// register is where each condition loads what it compares.
const register = 1

func (r Rule) conditions(s sets) ([]expr.Any, error) {
	// The offsets of the two addresses in an IP header.
	family, source, destination := byte(unix.NFPROTO_IPV4), uint32(12), uint32(16)
	if r.From.Addr().Is6() || r.To.Addr().Is6() {
		family, source, destination = unix.NFPROTO_IPV6, 8, 24
	}
	all := slices.Concat(metaIs(expr.MetaKeyNFPROTO, family), address(source, expr.CmpOpEq, r.From), address(destination, expr.CmpOpEq, r.To))
	for _, spared := range r.NotTo {
		all = append(all, address(destination, expr.CmpOpNeq, spared)...)
	}
	if protocol, port := byte(unix.IPPROTO_TCP), max(r.TCPPort, r.UDPPort); port != 0 {
		if r.UDPPort != 0 {
			protocol = unix.IPPROTO_UDP
		}
		all = append(slices.Concat(all, metaIs(expr.MetaKeyL4PROTO, protocol)),
			&expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
			&expr.Cmp{Register: register, Data: binaryutil.BigEndian.PutUint16(port)})
	}
	from, fromErr := s.lookup(source, r.FromAny, false)
	notFrom, notFromErr := s.lookup(source, r.NotFromAny, true)
	to, toErr := s.lookup(destination, r.ToAny, false)
	notTo, notToErr := s.lookup(destination, r.NotToAny, true)
	return slices.Concat(all, from, notFrom, to, notTo), errors.Join(fromErr, notFromErr, toErr, notToErr)
}

func isNew() []expr.Any {
	return masked(expr.CtKeySTATE, binaryutil.NativeEndian.PutUint32(expr.CtStateBitNEW), expr.CmpOpEq)
}

func lacksLabels(labels Labels) []expr.Any { return masked(expr.CtKeyLABELS, labels[:], expr.CmpOpNeq) }

// masked compares some bits of what the kernel knows of the connection with those bits all set.
func masked(key expr.CtKey, bits []byte, op expr.CmpOp) []expr.Any {
	return []expr.Any{
		&expr.Ct{Key: key, Register: register},
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits))},
		&expr.Cmp{Op: op, Register: register, Data: bits},
	}
}

// sets adds those of one rule to a transaction.
type sets struct {
	conn  *nftables.Conn
	table *nftables.Table
	rule  int
}

func (s sets) lookup(offset uint32, addresses []netip.Addr, invert bool) ([]expr.Any, error) {
	if len(addresses) == 0 {
		return nil, nil
	}
	set := &nftables.Set{Table: s.table, Name: fmt.Sprintf("addresses-%d-%d-%t", s.rule, offset, invert), KeyType: nftables.TypeIPAddr}
	if addresses[0].Is6() {
		set.KeyType = nftables.TypeIP6Addr
	}
	err := s.conn.AddSet(set, nil)
	// A netlink attribute holds 64 KiB.
	for some := range slices.Chunk(addresses, 1000) {
		elements := make([]nftables.SetElement, len(some))
		for i, address := range some {
			elements[i].Key = address.AsSlice()
		}
		err = errors.Join(err, s.conn.SetAddElements(set, elements))
	}
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: set.KeyType.Bytes},
		&expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID, Invert: invert},
	}, err
}

func metaIs(key expr.MetaKey, value ...byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: register}, &expr.Cmp{Register: register, Data: value}}
}

func address(offset uint32, op expr.CmpOp, within netip.Prefix) []expr.Any {
	if !within.IsValid() {
		return nil
	}
	first := within.Masked().Addr()
	size := uint32(first.BitLen() / 8)
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{
			SourceRegister: register, DestRegister: register, Len: size,
			Mask: net.CIDRMask(within.Bits(), first.BitLen()), Xor: make([]byte, size),
		},
		&expr.Cmp{Op: op, Register: register, Data: first.AsSlice()},
	}
}

// MetadataRules keep pods from the platform's metadata service, which hands out the node's config.
// Only forwarded traffic is stopped, and only HTTP, since some platforms serve DNS at that address.
// GCE also serves it on the two other ports, and Azure's WireServer hands out secrets of its own.
func MetadataRules() (rules []Rule) {
	add := func(service string, ports ...uint16) {
		for _, port := range ports {
			rules = append(rules, Rule{To: netip.MustParsePrefix(service), TCPPort: port})
		}
	}
	for _, service := range []string{"169.254.169.254/32", "fd00:ec2::254/128", "fd20:ce::254/128", "fe80::a9fe:a9fe/128"} {
		add(service, 80, 443, 8080)
	}
	add("168.63.129.16/32", 80, 32526)
	return rules
}
