package encode

// This is the only file that imports Butane, which is moving into Ignition's repository.

import (
	"fmt"

	"github.com/clarketm/json"
	"github.com/coreos/butane/config/common"
	fcos "github.com/coreos/butane/config/fcos/v1_5"
	flatcar "github.com/coreos/butane/config/flatcar/v1_1"
	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/coreos/ignition/v2/config/validate"
	"github.com/coreos/vcontext/report"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
)

// ignitionVersion is that of every config.
var ignitionVersion = types.MaxVersion.String()

// Compressing each file would take four times as long as all the rest.
var options = common.TranslateOptions{NoResourceAutoCompression: true}

// translate turns Butane source into an Ignition config that Ignition's validator has accepted. It
// fills Butane's types directly, which saves writing the YAML and parsing it twice.
func translate(source document.Map) (config types.Config, err error) {
	var typed interface {
		ToIgn3_4(common.TranslateOptions) (types.Config, report.Report, error)
	} = &fcos.Config{}
	if source["variant"] == "flatcar" {
		typed = &flatcar.Config{}
	}
	tree, err := document.Node(source)
	if err != nil {
		return config, err
	}
	if err := tree.Decode(typed); err != nil {
		return config, fmt.Errorf("reading the Butane source: %w", err)
	}
	config, problems, err := typed.ToIgn3_4(options)
	if err != nil {
		return config, fmt.Errorf("translating with Butane: %w: %s", err, problems)
	}
	if problems := validate.ValidateWithContext(config, nil); problems.IsFatal() {
		return config, fmt.Errorf("validating with Ignition: %s", problems)
	}
	return config, nil
}

// quote returns a text as marshal writes it.
func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // text always encodes
	return quoted
}

func marshal(config types.Config) ([]byte, error) {
	// Unlike the standard library, this encoder leaves out empty sections, as Butane does.
	text, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("writing the Ignition config: %w", err)
	}
	return append(text, '\n'), nil
}

// review returns what Butane has to say about a source, unknown keys included. The error is set only
// if Butane cannot read it at all.
func review(source document.Map) ([]report.Entry, error) {
	text, err := document.YAML(source)
	if err != nil {
		return nil, err
	}
	translateBytes := fcos.ToIgn3_4Bytes
	if source["variant"] == "flatcar" {
		translateBytes = flatcar.ToIgn3_4Bytes
	}
	_, problems, err := translateBytes(text, common.TranslateBytesOptions{TranslateOptions: options})
	if problems.IsFatal() {
		err = nil
	}
	return problems.Entries, err
}
