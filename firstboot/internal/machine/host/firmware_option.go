package host

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"unicode/utf16"
)

// An option is a boot entry, an EFI_LOAD_OPTION: attributes, the length of the device path, a
// description in UTF-16 that ends with a zero, and that path.
type option struct {
	attributes  uint32
	description string
	path        []node
}

// An option's attributes.
const (
	active = 1
	// category is not zero for an application, such as the setup, which is never booted unasked.
	category = 0x1f00
)

// A node is a part of a device path.
type node struct {
	kind kind
	data []byte
}

// A kind is a node's type and subtype.
type kind [2]byte

var (
	macNode       = kind{3, 11}
	ipv6Node      = kind{3, 13}
	uriNode       = kind{3, 24}
	partitionNode = kind{4, 1}
	fileNode      = kind{4, 4}
	// builtinNode is a program of the firmware's own, such as its shell.
	builtinNode = kind{4, 6}
	endNode     = kind{0x7f, 0xff}
)

const nodeHeader = 4

// parseOption returns an option without a path if that is damaged.
func parseOption(raw []byte) (o option) {
	if len(raw) < 6 {
		return o
	}
	o.attributes = binary.LittleEndian.Uint32(raw)
	size, rest := int(binary.LittleEndian.Uint16(raw[4:])), raw[6:]
	var letters []uint16
	for len(rest) >= 2 {
		letter := binary.LittleEndian.Uint16(rest)
		if rest = rest[2:]; letter == 0 {
			break
		}
		letters = append(letters, letter)
	}
	o.description = string(utf16.Decode(letters))
	for rest = rest[:min(size, len(rest))]; len(rest) >= nodeHeader; rest = rest[size:] {
		if size = int(binary.LittleEndian.Uint16(rest[2:])); size < nodeHeader || size > len(rest) {
			o.path = nil
			break
		}
		o.path = append(o.path, node{kind(rest), rest[nodeHeader:size]})
	}
	return o
}

func (o option) bytes() []byte {
	var path []byte
	for _, n := range o.path {
		path = slices.Concat(path, n.kind[:], binary.LittleEndian.AppendUint16(nil, uint16(nodeHeader+len(n.data))), n.data)
	}
	head := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(nil, o.attributes), uint16(len(path)))
	return slices.Concat(head, text(o.description), path)
}

// text returns UTF-16 that ends with a zero.
func text(s string) (raw []byte) {
	for _, letter := range utf16.Encode([]rune(s + "\x00")) {
		raw = binary.LittleEndian.AppendUint16(raw, letter)
	}
	return raw
}

func (o option) has(k kind) bool {
	return slices.ContainsFunc(o.path, func(n node) bool { return n.kind == k })
}

// netboots reports whether the option is PXE over IPv4 on a link.
func (o option) netboots(link net.HardwareAddr) bool {
	return o.attributes&active != 0 && !o.has(ipv6Node) && !o.has(uriNode) &&
		slices.ContainsFunc(o.path, func(n node) bool { return n.kind == macNode && bytes.HasPrefix(n.data, link) })
}
