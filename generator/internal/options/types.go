package options

import (
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// valueType is a type as messages describe it. parses, which collections lack, follows the program's
// own parser: it must take all that the program takes.
type valueType struct {
	wanted string
	parses func(text string) bool
}

var types = map[profiles.Type]valueType{
	"string":        {"text", func(string) bool { return true }},
	"bool":          {"true or false", by(strconv.ParseBool)},
	"int32":         {"a whole number of at most 2147483647", signed(32)},
	"int64":         {"a whole number, without a unit", signed(64)},
	"uint32":        {"a whole number from 0 to 4294967295", unsigned(32)},
	"uint64":        {"a whole number that is not negative, without a unit", unsigned(64)},
	"float":         {"a number", by(func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })},
	"duration":      {"a duration with a unit of h, m, s or ms, such as 1h30m", by(time.ParseDuration)},
	"durationOrInt": {"a duration such as 5s, or a number of nanoseconds", by(time.ParseDuration)},
	"quantity":      {"a quantity such as 512Mi", isQuantity},
	"ip":            {"an IP address", isIP},
	"ipPort":        {"an IP address, with or without a port", isIPPort},
	"portRange":     {"a range of ports such as 30000-32767", isPortRange},
	"urls":          {"URLs such as https://192.0.2.1:2379, separated by commas", areURLs},
	"list":          {wanted: "a list"},
	"map":           {wanted: "a map"},
	"struct":        {wanted: "a map"},
}

func by[T any](parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		_, err := parse(text)
		return err == nil
	}
}

func signed(bits int) func(string) bool {
	return by(func(s string) (int64, error) { return strconv.ParseInt(s, 0, bits) })
}

func unsigned(bits int) func(string) bool {
	return by(func(s string) (uint64, error) { return strconv.ParseUint(s, 0, bits) })
}

func isQuantity(text string) bool {
	// The parser's work grows with the length and with the value of an exponent.
	if _, exponent, ok := strings.Cut(strings.ToLower(text), "e"); len(text) > longestName || ok && len(exponent) > 3 {
		return false
	}
	return by(resource.ParseQuantity)(text)
}

func isIP(text string) bool { return text == "" || net.ParseIP(strings.TrimSpace(text)) != nil }

func isIPPort(text string) bool {
	if host, port, err := net.SplitHostPort(text); err == nil {
		return net.ParseIP(host) != nil && by(strconv.Atoi)(port)
	}
	return isIP(text)
}

// isPortRange takes PORT, FIRST-LAST and FIRST+COUNT.
func isPortRange(text string) bool {
	if text = strings.TrimSpace(text); text == "" {
		return true
	}
	first, second := text, "0"
	at := strings.IndexAny(text, "-+")
	if at >= 0 {
		first, second = text[:at], text[at+1:]
	}
	low, lowErr := strconv.ParseUint(first, 10, 16)
	high, highErr := strconv.ParseUint(second, 10, 16)
	if at < 0 || text[at] == '+' {
		high += low
	}
	return lowErr == nil && highErr == nil && low <= high && high <= 65535
}

func areURLs(text string) bool {
	if text == "" {
		return true
	}
	for item := range strings.SplitSeq(text, ",") {
		u, err := url.Parse(strings.TrimSpace(item))
		if err != nil {
			return false
		}
		switch u.Scheme {
		case "unix", "unixs":
		case "http", "https":
			if _, _, err := net.SplitHostPort(u.Host); err != nil || u.Path != "" {
				return false
			}
		default:
			return false
		}
	}
	return true
}
