package units

import (
	"net"
	"net/netip"
	"testing"
)

func TestListenProbeSeesOnlyAListener(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	probe := ListenProbe(netip.MustParseAddrPort(listener.Addr().String()))
	if err := probe(t.Context()); err != nil {
		t.Errorf("with a listener: %v", err)
	}

	client, err := new(net.Dialer).DialContext(t.Context(), "tcp4", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if from := server.RemoteAddr().String(); from != client.LocalAddr().String() {
		t.Errorf("the probe has connected, from %s", from)
	}
	listener.Close()
	if probe(t.Context()) == nil {
		t.Error("a connection that has outlived the listener passes for one")
	}
}
