package bmc

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"
	"github.com/stmcginnis/gofish/redfish"

	"github.com/rekindle-k8s/rekindle/generator"
)

// redfishBMC speaks Redfish. It logs in with each request, since a controller has room for few sessions.
type redfishBMC struct{ generator.BMC }

// verify takes the pinned certificate, or else one that a trusted CA has issued for the address.
func (b redfishBMC) verify(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	fingerprint := sha256.Sum256(leaf.Raw)
	if b.Fingerprint != nil {
		if !bytes.Equal(fingerprint[:], b.Fingerprint) {
			return fmt.Errorf("its certificate has the fingerprint %x, and not the one in bmc.fingerprint; change that only if you know why", fingerprint)
		}
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return err
	}
	roots.AppendCertsFromPEM([]byte(b.TrustedCAs))
	options := x509.VerifyOptions{DNSName: b.Address.Hostname(), Roots: roots, Intermediates: x509.NewCertPool()}
	for _, issuer := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(issuer)
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("%w; add its CA to trustedCAs, or if the BMC's own page shows the same, set bmc.fingerprint to %x", err, fingerprint)
	}
	return nil
}

// with calls a function with the machine.
func (b redfishBMC) with(ctx context.Context, use func(*redfish.ComputerSystem) error) error {
	password, err := b.Password()
	if err != nil {
		return err
	}
	// It uses no proxy, and verify stands in for the usual check.
	transport := &http.Transport{TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: b.verify}}
	defer transport.CloseIdleConnections()
	client, err := gofish.ConnectContext(ctx, gofish.ClientConfig{
		Endpoint: "https://" + b.Address.Host, Username: b.User, Password: password, BasicAuth: true,
		HTTPClient: &http.Client{Transport: transport, CheckRedirect: func(to *http.Request, via []*http.Request) error {
			if to.URL.Scheme != "https" || to.URL.Host != via[0].URL.Host || to.Method != via[0].Method || len(via) > 5 {
				return fmt.Errorf("it redirects to %s, where the password is not sent", to.URL.Redacted())
			}
			return nil
		}},
	})
	if err != nil {
		return explain(err)
	}
	path := b.Address.Path
	if path == "" {
		systems, err := common.GetCollection(client, "/redfish/v1/Systems")
		if err != nil {
			return explain(err)
		}
		if len(systems.ItemLinks) != 1 {
			return fmt.Errorf("it has the systems %q; end bmc.address with the path of one", systems.ItemLinks)
		}
		path = systems.ItemLinks[0]
	}
	system, err := redfish.GetComputerSystem(client, path)
	if err == nil {
		err = use(system)
	}
	return explain(err)
}

// explain cuts an answer short, which may be a whole web page.
func explain(err error) error {
	answer, ok := errors.AsType[*common.Error](err)
	switch {
	case !ok:
		return err
	case answer.HTTPReturnedStatusCode == http.StatusUnauthorized:
		return errors.New("it refuses the login; check bmc.user and bmc.password")
	}
	return fmt.Errorf("it answers %.300q", answer.Error())
}

func isOn(system *redfish.ComputerSystem) (bool, error) {
	if system.PowerState == "" {
		return false, errors.New("it does not say whether the machine is on")
	}
	return system.PowerState != redfish.OffPowerState, nil
}

func (b redfishBMC) powered(ctx context.Context) (on bool, err error) {
	err = b.with(ctx, func(system *redfish.ComputerSystem) error { on, err = isOn(system); return err })
	return on, err
}

func (b redfishBMC) identify(ctx context.Context) (id Identity, err error) {
	err = b.with(ctx, func(system *redfish.ComputerSystem) error {
		id.UUID = ParseUUID(system.UUID)
		links, unlisted := system.EthernetInterfaces()
		id.Unlisted = explain(unlisted)
		for _, link := range links {
			for _, text := range []string{link.PermanentMACAddress, link.MACAddress} {
				if mac, err := net.ParseMAC(text); err == nil && slices.Max(mac) != 0 {
					id.MACs = append(id.MACs, mac.String())
				}
			}
		}
		id.On, err = isOn(system)
		return err
	})
	return id, err
}

func (b redfishBMC) setPower(ctx context.Context, on bool) error {
	return b.with(ctx, func(system *redfish.ComputerSystem) error {
		// The tag is that of the system, and some controllers refuse it for an action.
		system.DisableEtagMatch(true)
		switch allowed := system.SupportedResetTypes; {
		case !on:
			return system.Reset(redfish.ForceOffResetType)
		case !slices.Contains(allowed, redfish.OnResetType) && slices.Contains(allowed, redfish.ForceOnResetType):
			return system.Reset(redfish.ForceOnResetType)
		}
		return system.Reset(redfish.OnResetType)
	})
}

// netbootOnce leaves the choice between UEFI and BIOS as it is.
func (b redfishBMC) netbootOnce(ctx context.Context) error {
	return b.with(ctx, func(system *redfish.ComputerSystem) error {
		return system.SetBoot(redfish.Boot{BootSourceOverrideTarget: redfish.PxeBootSourceOverrideTarget, BootSourceOverrideEnabled: redfish.OnceBootSourceOverrideEnabled})
	})
}
