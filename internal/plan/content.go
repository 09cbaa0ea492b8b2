package plan

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// Content is a file's bytes. In JSON it is a string, so that a person can read it, unless it is
// not UTF-8: then it is {"base64": ...}.
type Content []byte

type binaryContent struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (c Content) MarshalJSON() ([]byte, error) {
	if utf8.Valid(c) {
		return json.Marshal(string(c))
	}
	return json.Marshal(binaryContent{c})
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Content) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		var text string
		err := json.Unmarshal(data, &text)
		*c = Content(text)
		return err
	}
	var binary binaryContent
	err := json.Unmarshal(data, &binary)
	*c = binary.Base64
	return err
}
