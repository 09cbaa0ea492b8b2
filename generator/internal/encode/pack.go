package encode

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// GuestinfoFile holds, as a JSON object, the variables to set on a VMware VM.
const GuestinfoFile = "guestinfo.json"

func gzipBase64(data []byte) string {
	// Neither a valid level nor a buffer can fail.
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestCompression)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(compressed.Bytes())
}

// packIgnition returns a config that names the real one as its replacement. Ignition itself takes
// compressed user-data on hardly any platform.
func packIgnition(config []byte) ([]byte, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, config); err != nil {
		return nil, err
	}
	replace := document.Map{"compression": "gzip", "source": "data:;base64," + gzipBase64(compact.Bytes())}
	packed, err := json.Marshal(document.Map{"ignition": document.Map{"version": ignitionVersion, "config": document.Map{"replace": replace}}})
	return append(packed, '\n'), err
}

// packUserData returns a MIME message with the compressed config as its body.
func packUserData(config []byte) []byte {
	// cloud-init garbles a decompressed part that is not ASCII. Other characters stand only between
	// double quotes, where they can be escaped.
	var ascii bytes.Buffer
	for _, r := range string(config) {
		if r > unicode.MaxASCII {
			fmt.Fprintf(&ascii, `\U%08x`, r)
		} else {
			ascii.WriteRune(r)
		}
	}
	packed := []byte("MIME-Version: 1.0\nContent-Type: application/gzip\nContent-Transfer-Encoding: base64\n\n")
	const longestLine = 996
	for line := range slices.Chunk([]byte(gzipBase64(ascii.Bytes())), longestLine) {
		packed = append(append(packed, line...), '\n')
	}
	return packed
}

// guestinfo takes the config compressed and in base64.
func (in Input) guestinfo(os profiles.OS, config string) ([]byte, error) {
	const encoding = "gzip+base64"
	variables := map[string]string{"guestinfo.ignition.config.data": config, "guestinfo.ignition.config.data.encoding": encoding}
	var metaErr error
	if !os.UsesIgnition() {
		meta := in.metaData()
		// Any process in the VM, a pod's too, can read a variable until it is cleared.
		meta["redact"] = []any{"userdata"}
		if in.Plan.Machine.Network != nil {
			meta["network"] = networkConfig(in.Plan.Machine, os)
		}
		var text []byte
		text, metaErr = document.YAML(meta)
		variables = map[string]string{
			"guestinfo.userdata": config, "guestinfo.userdata.encoding": encoding,
			"guestinfo.metadata": gzipBase64(text), "guestinfo.metadata.encoding": encoding,
		}
	}
	text, err := json.MarshalIndent(variables, "", "  ")
	return append(text, '\n'), errors.Join(metaErr, err)
}
