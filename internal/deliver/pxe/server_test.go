//go:build linux

package pxe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
	"github.com/pin/tftp/v3"
)

const scriptURL = "http://192.0.2.1:8080/boot.ipxe"

// site declares the machines of macOf, and has every loader but one.
type site struct {
	missing Loader
	notes   sync.Map
}

func (*site) Requested(net.HardwareAddr, netip.Addr)   {}
func (*site) Declared(mac net.HardwareAddr) bool       { return bytes.HasPrefix(mac, macOf(0)[:4]) }
func (s *site) Note(mac net.HardwareAddr, text string) { s.notes.Store(mac.String(), text) }

func (s *site) Loader(loader Loader) ([]byte, error) {
	if loader == s.missing {
		return nil, errors.New("it was not fetched")
	}
	return program(loader), nil
}

// program is about as large as undionly.kpxe.
func program(loader Loader) []byte { return bytes.Repeat([]byte(loader), 5000) }

func serve(t *testing.T, site Site) {
	t.Helper()
	server, err := Listen(serverLink, httpAt, site)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- server.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}

func download(name string) ([]byte, error) {
	client, err := tftp.NewClient(netip.AddrPortFrom(httpAt.Addr(), tftpPort).String())
	if err != nil {
		return nil, err
	}
	client.SetBlockSize(1432)
	client.SetTimeout(time.Second)
	client.SetRetries(60)
	client.RequestTSize(true)
	transfer, err := client.Receive(name, "octet")
	if err != nil {
		return nil, err
	}
	size, _ := transfer.(tftp.IncomingTransfer).Size()
	var content bytes.Buffer
	if _, err := transfer.WriteTo(&content); err != nil {
		return nil, err
	}
	if int(size) != content.Len() {
		return nil, fmt.Errorf("%d bytes were announced, and %d came", size, content.Len())
	}
	return content.Bytes(), nil
}

func TestEachFirmwareIsOfferedWhatItCanRun(t *testing.T) {
	serve(t, &site{})
	f := plugIn(t)
	for name, test := range map[string]struct {
		request *dhcpv4.DHCPv4
		file    string
	}{
		"BIOS":               {discovery(macOf(1), pxeClient, iana.INTEL_X86PC), "undionly.kpxe"},
		"UEFI that says 7":   {discovery(macOf(1), pxeClient, 7), "ipxe-amd64.efi"},
		"UEFI that says 9":   {discovery(macOf(1), pxeClient, 9), "ipxe-amd64.efi"},
		"UEFI on arm64":      {discovery(macOf(1), pxeClient, iana.EFI_ARM64), "ipxe-arm64.efi"},
		"UEFI's HTTP boot":   {discovery(macOf(1), httpClient, 16), "http://192.0.2.1:8080/ipxe/ipxe-amd64.efi"},
		"iPXE":               {discovery(macOf(1), pxeClient, iana.INTEL_X86PC, asIPXE, dhcpv4.OptGeneric(ipxeOptions, []byte{ipxeHTTP, 1, 1})), scriptURL},
		"iPXE without HTTP":  {discovery(macOf(1), pxeClient, 7, asIPXE, dhcpv4.OptGeneric(ipxeOptions, []byte{21, 1, 1})), "ipxe-amd64.efi"},
		"iPXE, on UEFI, too": {discovery(macOf(1), pxeClient, 7, asIPXE), scriptURL},
	} {
		t.Run(name, func(t *testing.T) {
			offer, err := f.discover(test.request, false)
			if err != nil {
				t.Fatal(err)
			}
			class, _, _ := strings.Cut(test.request.ClassIdentifier(), ":")
			if offer.MessageType() != dhcpv4.MessageTypeOffer || offer.BootFileName != test.file || offer.ClassIdentifier() != class ||
				offer.ServerIPAddr.String() != "192.0.2.1" || offer.Options.Has(dhcpv4.OptionVendorSpecificInformation) != (name == "BIOS") {
				t.Errorf("want an offer of %s; got %s", test.file, offer.Summary())
			}
		})
	}
}

func TestOthersGetNoAnswer(t *testing.T) {
	site := &site{missing: UEFIARM64}
	serve(t, site)
	f := plugIn(t)
	stranger := net.HardwareAddr{2, 0, 0, 0, 0, 1}
	others := map[string]<-chan *dhcpv4.DHCPv4{
		"an undeclared machine":     f.send(discovery(stranger, pxeClient, 7)),
		"a running system":          f.send(discovery(macOf(1), "dhcpcd", 7)),
		"32-bit UEFI":               f.send(discovery(macOf(2), pxeClient, iana.EFI_IA32)),
		"one whose iPXE is missing": f.send(discovery(macOf(3), pxeClient, iana.EFI_ARM64)),
		"a request for a lease":     f.send(discovery(macOf(4), pxeClient, 7, dhcpv4.OptMessageType(dhcpv4.MessageTypeRequest))),
	}
	if _, err := f.conn.WriteToUDP([]byte("not DHCP"), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ServerPort}); err != nil {
		t.Fatal(err)
	}
	// Requests are answered in order.
	if _, err := f.discover(discovery(macOf(5), pxeClient, 7), false); err != nil {
		t.Fatal(err)
	}
	for name, answers := range others {
		if len(answers) > 0 {
			t.Errorf("%s was answered", name)
		}
	}
	for mac, want := range map[string]string{stranger.String(): "no node has", macOf(2).String(): "64-bit UEFI", macOf(3).String(): "not fetched"} {
		if note, _ := site.notes.Load(mac); !strings.Contains(fmt.Sprint(note), want) {
			t.Errorf("of %s, the log says %q; want %q", mac, note, want)
		}
	}
	for _, name := range []string{"index.json", "../" + string(BIOS), string(UEFIARM64)} {
		if _, err := download(name); err == nil {
			t.Errorf("TFTP has served %s", name)
		}
	}
}

func Test500MachinesLoadIPXEAtOnce(t *testing.T) {
	serve(t, &site{})
	f := plugIn(t)
	boot := func(mac net.HardwareAddr, arch iana.Arch) error {
		offer, err := f.discover(discovery(mac, pxeClient, arch), false)
		if err == nil && arch != iana.INTEL_X86PC {
			offer, err = askBootServer(discovery(mac, pxeClient, arch))
		}
		if err != nil {
			return err
		}
		if got, err := download(offer.BootFileName); err != nil || !bytes.Equal(got, program(loaderFor[uint16(arch)])) {
			return fmt.Errorf("%q came as %d bytes, with the error %w", offer.BootFileName, len(got), err)
		}
		if offer, err = f.discover(discovery(mac, pxeClient, arch, asIPXE), false); err == nil && offer.BootFileName != scriptURL {
			err = fmt.Errorf("iPXE is sent to %q", offer.BootFileName)
		}
		return err
	}
	var machines sync.WaitGroup
	for i := range 500 {
		machines.Go(func() {
			if err := boot(macOf(i), []iana.Arch{iana.INTEL_X86PC, 7}[i%2]); err != nil {
				t.Errorf("machine %d: %v", i, err)
			}
		})
	}
	machines.Wait()
}

// dnsmasq hands out addresses, with some more lines of configuration.
func dnsmasq(t *testing.T, lines string) {
	t.Helper()
	program, err := exec.LookPath("dnsmasq")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("dnsmasq is not installed")
	}
	dir := t.TempDir()
	conf := filepath.Join(dir, "dnsmasq.conf")
	lines = "port=0\nno-ping\nleasefile-ro\nbind-interfaces\ninterface=" + serverLink + "\ndhcp-range=192.0.2.100,192.0.2.200\n" + strings.ReplaceAll(lines, "/srv/tftp", dir)
	if err := os.WriteFile(conf, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	var said bytes.Buffer
	ctx, stop := context.WithCancel(t.Context())
	cmd := exec.CommandContext(ctx, program, "--no-daemon", "--conf-file="+conf)
	cmd.Stderr = &said
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait() // it was killed
		if t.Failed() {
			t.Log(&said)
		}
	})
}

func TestItWorksBesideADHCPServerOnTheSameHost(t *testing.T) {
	dnsmasq(t, "")
	f := plugIn(t)
	offered := func(lease bool) {
		if _, err := f.discover(discovery(macOf(1), pxeClient, 7), lease); err != nil {
			t.Fatal(err)
		}
	}
	offered(true)
	serve(t, &site{})
	offered(false)
	offered(true)
}

func TestThePrintedLinesMakeDnsmasqDoTheSame(t *testing.T) {
	dnsmasq(t, Dnsmasq(httpAt))
	f := plugIn(t)
	for _, arch := range []iana.Arch{0, 7, 9, 11} {
		for want, more := range map[string][]dhcpv4.Option{string(loaderFor[uint16(arch)]): nil, scriptURL: {asIPXE}} {
			offer, err := f.discover(discovery(macOf(1), pxeClient, arch, more...), true)
			if err != nil {
				t.Fatal(err)
			}
			if offer.BootFileName != want {
				t.Errorf("firmware of type %d is offered %q; want %q", arch, offer.BootFileName, want)
			}
		}
	}
}

func TestWhatIsWrongWithAnInterfaceIsNamed(t *testing.T) {
	for want, test := range map[string]struct {
		link   string
		wanted netip.Addr
	}{
		"it has lo, ":              {link: "eth9"},
		"has no IPv4 address":      {link: machinesLink},
		"is not an IPv4 address o": {serverLink, netip.MustParseAddr("192.0.2.9")},
	} {
		if _, err := AddressOf(test.link, test.wanted); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
	serve(t, &site{})
	if _, err := Listen(serverLink, httpAt, &site{}); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second server gets the error %v", err)
	}
}
