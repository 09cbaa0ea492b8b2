package fetch

import "testing"

func TestAChecksumIsNotTakenFromAPlainMirror(t *testing.T) {
	const upstream = "https://example.com/SHA256SUMS"
	for mirror, want := range map[string]string{
		"":                       upstream,
		"http://mirror.example":  upstream,
		"https://mirror.example": "https://mirror.example/example.com/SHA256SUMS",
		"http://127.0.0.1:8080":  "http://127.0.0.1:8080/example.com/SHA256SUMS",
	} {
		if got := (&run{Options: Options{Mirror: mirror}}).believed(upstream).url; got != want {
			t.Errorf("with the mirror %q it asks %s", mirror, got)
		}
	}
}
