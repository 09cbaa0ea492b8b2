package host

import (
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
)

// entryName describes the one boot entry that Rekindle makes.
const entryName = "Rekindle"

// Partition is an EFI system partition in a GPT.
type Partition struct {
	// Number counts from 1.
	Number         uint32
	First, Sectors uint64
	GUID           [16]byte
}

// AddDisk makes a boot entry for the default loader on a partition, in place of an earlier install's.
// In the boot order it comes ahead of other installed systems, but behind the network if that was ahead
// of them, so that the machine can still be reimaged when it is down.
func (v UEFIVariables) AddDisk(p Partition) error {
	options, err := v.options()
	if err != nil {
		return err
	}
	order, err := v.list("BootOrder")
	if err != nil {
		return err
	}
	current, err := v.list("BootCurrent")
	if err != nil {
		return err
	}
	number, err := numberFor(options, order)
	if err != nil {
		return err
	}
	if err := v.set(optionName(number), diskOption(p).bytes()); err != nil {
		return err
	}
	raw, err := binary.Append(nil, binary.LittleEndian, placed(number, order, current, options))
	if err != nil {
		return err
	}
	return v.set("BootOrder", raw)
}

// list reads a variable that holds the numbers of entries.
func (v UEFIVariables) list(name string) ([]uint16, error) {
	raw, err := v.get(name)
	if err != nil {
		return nil, err
	}
	list := make([]uint16, len(raw)/2)
	_, err = binary.Decode(raw, binary.LittleEndian, list)
	return list, err
}

// numberFor returns that of Rekindle's entry, or else the lowest that is free.
func numberFor(options map[uint16]option, order []uint16) (uint16, error) {
	for _, number := range numbers(options) {
		if options[number].description == entryName {
			return number, nil
		}
	}
	for number := range uint16(0xffff) {
		if _, taken := options[number]; !taken && !slices.Contains(order, number) {
			return number, nil
		}
	}
	return 0, errors.New("UEFI has no room for another boot entry")
}

// placed returns the order with an entry moved to just behind the network entries, but ahead of whatever
// might start and never return: an installed system, the firmware's shell, or any drive that the firmware
// has not got past on its way to the installer. The current entry has netbooted that, whether or not it
// names a link.
func placed(number uint16, order, current []uint16, options map[uint16]option) []uint16 {
	order = slices.DeleteFunc(slices.Clone(order), func(n uint16) bool { return n == number })
	at, untried := 0, false
	for i, n := range order {
		o, netbooted := options[n], slices.Contains(current, n)
		if o.has(macNode) || netbooted {
			at, untried = i+1, untried || netbooted
		} else if o.attributes&(active|category) == active && (untried || o.has(partitionNode) || o.has(builtinNode)) {
			break
		}
	}
	return slices.Insert(order, at, number)
}

func diskOption(p Partition) option {
	const gpt, byGUID = 2, 2
	where, _ := binary.Append(nil, binary.LittleEndian, p) // its size is fixed
	loader := map[string]string{"amd64": `\EFI\BOOT\BOOTX64.EFI`, "arm64": `\EFI\BOOT\BOOTAA64.EFI`}[runtime.GOARCH]
	return option{attributes: active, description: entryName, path: []node{
		{partitionNode, append(where, gpt, byGUID)}, {fileNode, text(loader)}, {kind: endNode},
	}}
}
