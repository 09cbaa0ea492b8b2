package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file tells UEFI what to boot. An installed OS often puts itself first in the boot order,
// and the machine would then never netboot again; and some firmware boots no disk that it was not
// told of.

// UEFIVariables is a folder of UEFI's variables. Each file is four bytes of attributes, and the value.
type UEFIVariables string

// Firmware holds this machine's.
const Firmware UEFIVariables = "/sys/firmware/efi/efivars"

const (
	globalSuffix = "-8be4df61-93ca-11d2-aa0d-00e098032b8c"
	// lasting is non-volatile, and readable both by the firmware and by the OS.
	lasting = 7
)

// NetbootOnce has the next boot, and no later one, use PXE over IPv4 on one of the links. It leaves
// the boot order as it is.
func (v UEFIVariables) NetbootOnce(macs []string) error {
	options, err := v.options()
	if err != nil {
		return err
	}
	for _, mac := range macs {
		link, err := net.ParseMAC(mac)
		if err != nil {
			return err
		}
		for _, number := range numbers(options) {
			if options[number].netboots(link) {
				return v.set("BootNext", binary.LittleEndian.AppendUint16(nil, number))
			}
		}
	}
	return fmt.Errorf("its UEFI has no PXE boot entry for %s", strings.Join(macs, " or "))
}

// set makes one write, and does not truncate, as efivarfs demands.
func (v UEFIVariables) set(name string, value []byte) error {
	file, err := os.OpenFile(filepath.Join(string(v), name+globalSuffix), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(slices.Concat(binary.LittleEndian.AppendUint32(nil, lasting), value))
	return errors.Join(err, file.Close())
}

// get returns nothing for a variable that is not set.
func (v UEFIVariables) get(name string) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(string(v), name+globalSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content[min(4, len(content)):], err
}

func optionName(number uint16) string { return fmt.Sprintf("Boot%04X", number) }

func numbers(options map[uint16]option) []uint16 { return slices.Sorted(maps.Keys(options)) }

// options returns the boot entries by their numbers. One that cannot be read is empty.
func (v UEFIVariables) options() (map[uint16]option, error) {
	files, err := os.ReadDir(string(v))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it has no UEFI")
	}
	options := map[uint16]option{}
	for _, file := range files {
		var number uint16
		if _, err := fmt.Sscanf(file.Name(), "Boot%04X", &number); err == nil && file.Name() == optionName(number)+globalSuffix {
			raw, _ := v.get(optionName(number))
			options[number] = parseOption(raw)
		}
	}
	return options, err
}
