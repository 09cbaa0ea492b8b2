package bmc

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/testkit/ipmitest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/testkit/redfishtest"
)

const uuid, mac = "00112233-4455-6677-8899-aabbccddeeff", "52:54:00:00:00:ab"

func controller(t *testing.T, keys string) *Controller {
	cluster, findings := generator.Parse("cluster.yaml", []byte(`{apiVersion: rekindle/v1, kind: Cluster, name: demo, kubernetes: {version: "1.37"},
nodes: [{name: n, os: flatcar, roles: [control-plane, worker], address: 192.0.2.11, `+keys+`}]}`))
	if cluster == nil {
		t.Fatal(findings)
	}
	return Of(cluster)["n"]
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), redfishtest.Password)) {
		t.Errorf("got %v; want %q", err, want)
	}
}

// netboot powers a machine that is off on, and off again.
func netboot(t *testing.T, c *Controller) {
	t.Helper()
	ctx := t.Context()
	if id, err := c.Identify(ctx); err != nil || id.On || !id.hasUUID(ParseUUID(uuid)) {
		t.Fatalf("got %+v and %v", id, err)
	}
	expect(t, errors.Join(c.NetbootOnce(ctx), c.SetPower(ctx, true)), "")
	if !must.Get(c.Powered(ctx)) {
		t.Error("it is still off")
	}
	expect(t, c.SetPower(ctx, false), "")
}

func powered(ctx context.Context, c *Controller) error {
	_, err := c.Powered(ctx)
	return err
}

func TestIPMI(t *testing.T) {
	if _, err := exec.LookPath("ipmi_sim"); err != nil {
		t.Skip("ipmi_sim is not on PATH")
	}
	free := must.Get(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	at := free.LocalAddr().(*net.UDPAddr).AddrPort()
	free.Close()
	simulator := ipmitest.Start(t, at, uuid, exec.Command)
	c := controller(t, fmt.Sprintf(`bmc: {address: "ipmi://%s", user: %s, password: "env:BMC_PASSWORD"}`, at, ipmitest.User))
	t.Setenv("BMC_PASSWORD", ipmitest.Password)
	for began := time.Now(); powered(t.Context(), c) != nil && time.Since(began) < 30*time.Second; { // it is starting
		time.Sleep(100 * time.Millisecond)
	}
	netboot(t, c)
	if got := fmt.Sprint(simulator.Orders()); got != "[boot pxe power 1 power 0]" {
		t.Errorf("the simulator did %s", got)
	}
	t.Setenv("BMC_PASSWORD", redfishtest.Password)
	expect(t, powered(t.Context(), c), "refuses the login")
}

func TestRedfishNeedsACertificateThatIsVouchedFor(t *testing.T) {
	fake := (&redfishtest.BMC{UUID: uuid, MAC: mac}).Start(t)
	expect(t, powered(t.Context(), controller(t, "bmc: {"+fake.Keys()+"}")), "set bmc.fingerprint to")
	expect(t, powered(t.Context(), controller(t, "bmc: {"+fake.Keys()+", fingerprint: "+strings.Repeat("ab", 32)+"}")), "not the one in bmc.fingerprint")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: fake.Certificate().Raw})
	expect(t, powered(t.Context(), controller(t, fmt.Sprintf("trustedCAs: [%q], bmc: {%s}", ca, fake.Keys()))), "")

	pinned := controller(t, "bmc: {"+fake.Pinned()+"}")
	netboot(t, pinned)
	if got := fmt.Sprint(fake.Orders(), must.Get(pinned.Identify(t.Context())).MACs); got != "[netboot On ForceOff] ["+mac+"]" {
		t.Errorf("got %s", got)
	}
	t.Setenv("BMC_PASSWORD", "wrong")
	expect(t, powered(t.Context(), pinned), "refuses the login")
	t.Setenv("BMC_PASSWORD", "")
	expect(t, powered(t.Context(), pinned), "BMC_PASSWORD holds no password")
}

func TestThePasswordFollowsNoRedirect(t *testing.T) {
	fake := new(redfishtest.BMC).Start(t)
	fake.Config.Handler = http.RedirectHandler(strings.Replace(fake.URL, "https", "http", 1), http.StatusFound)
	expect(t, powered(t.Context(), controller(t, "bmc: {"+fake.Pinned()+"}")), "where the password is not sent")
}

func TestWhoseBMCItIs(t *testing.T) {
	own, other := ParseUUID(uuid), ParseUUID(strings.Repeat("01", 16))
	for name, test := range map[string]struct {
		id            Identity
		node, another Machine
		want          string
	}{
		"its MAC":                      {Identity{MACs: []string{mac}}, Machine{MACs: []string{mac}}, Machine{}, "sure"},
		"its UUID, as IPMI has it":     {Identity{On: true, UUID: ParseUUID("ffeeddccbbaa99887766554433221100")}, Machine{Answers: true, UUID: own}, Machine{}, "sure"},
		"its UUID, as SMBIOS has it":   {Identity{UUID: ParseUUID("33221100554477668899aabbccddeeff")}, Machine{Pinned: own}, Machine{}, "sure"},
		"nothing to compare":           {Identity{UUID: own}, Machine{MACs: []string{mac}}, Machine{}, "unsure"},
		"a UUID that every board has":  {Identity{On: true, UUID: own}, Machine{Answers: true, UUID: own}, Machine{UUID: own}, "unsure"},
		"off, while the node runs":     {Identity{UUID: own}, Machine{Answers: true, UUID: own}, Machine{}, "is off"},
		"a running node's UUID":        {Identity{UUID: own}, Machine{}, Machine{UUID: own}, "that of w-2"},
		"another node's MAC":           {Identity{MACs: []string{mac}}, Machine{}, Machine{MACs: []string{mac}}, "that of w-2"},
		"a stranger's MACs":            {Identity{UUID: own, MACs: []string{mac}}, Machine{MACs: []string{"52:54:00:00:00:01"}}, Machine{}, "set bmc.uuid to " + uuid},
		"those, and no UUID":           {Identity{MACs: []string{mac}}, Machine{MACs: []string{"52:54:00:00:00:01"}}, Machine{}, "none of w-1"},
		"a stranger's UUID":            {Identity{On: true, UUID: own}, Machine{Answers: true, UUID: other}, Machine{}, "set bmc.uuid to " + uuid},
		"a card that it does not list": {Identity{UUID: own, MACs: []string{mac}}, Machine{MACs: []string{"52:54:00:00:00:01"}, Pinned: own}, Machine{}, "sure"},
		"a list of MACs that fails":    {Identity{On: true, UUID: own, Unlisted: context.DeadlineExceeded}, Machine{MACs: []string{mac}}, Machine{}, "try again"},
		"that, as many do while off":   {Identity{UUID: own, Unlisted: context.DeadlineExceeded}, Machine{MACs: []string{mac}}, Machine{}, "unsure"},
		"not the pinned UUID":          {Identity{UUID: own}, Machine{Pinned: other}, Machine{}, "not the one in bmc.uuid"},
	} {
		test.node.Name, test.another.Name = "w-1", "w-2"
		sure, err := test.id.Belongs(test.node, []Machine{test.node, test.another})
		if got := map[bool]string{true: "sure", false: "unsure"}[sure]; err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %s and %v; want %s", name, got, err, test.want)
		}
	}
}
