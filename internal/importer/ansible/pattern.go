package ansible

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxHosts is twice the size of the largest cluster that Kubernetes supports.
const maxHosts = 10_000

const (
	letters    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	maxPattern = 512
)

var (
	errTooMany = fmt.Errorf("the inventory has more than %d hosts; check the host ranges", maxHosts)
	errRange   = errors.New("a host range is not valid; write it as [1:9], [01:12], [a:f] or [1:9:2]")

	bracketedPort = regexp.MustCompile(`^\[(.+)\]:([0-9]+)$`)
	plainPort     = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])+):([0-9]+)$`)
)

// expand returns the hosts that a pattern such as web[01:03]:2222 stands for, and its port.
func expand(pattern string) (names []string, port string, err error) {
	if m := plainPort.FindStringSubmatch(pattern); m != nil {
		pattern, port = m[1], m[2]
		if b := bracketedPort.FindStringSubmatch(m[0]); b != nil {
			pattern = b[1]
		}
	}
	if pattern == "" || len(pattern) > maxPattern || strings.HasSuffix(pattern, ":") {
		return nil, "", errors.New("a host was expected; write NAME or NAME:PORT")
	}
	names = []string{""}
	for {
		head, rest, found := strings.Cut(pattern, "[")
		parts := []string{""}
		if found {
			var bounds string
			if bounds, pattern, found = strings.Cut(rest, "]"); !found {
				return nil, "", errRange
			}
			if parts, err = sequence(bounds); err != nil {
				return nil, "", err
			}
		}
		if len(names)*len(parts) > maxHosts {
			return nil, "", errTooMany
		}
		longer := make([]string, 0, len(names)*len(parts))
		for _, name := range names {
			for _, part := range parts {
				longer = append(longer, name+head+part)
			}
		}
		if names = longer; !found {
			return names, port, nil
		}
	}
}

// sequence expands BEGIN:END or BEGIN:END:STEP.
func sequence(text string) ([]string, error) {
	bounds := strings.Split(text, ":")
	if len(bounds) == 2 {
		bounds = append(bounds, "1")
	}
	if len(bounds) != 3 {
		return nil, errRange
	}
	begin, end := bounds[0], bounds[1]
	if begin == "" {
		begin = "0"
	}
	step, err := strconv.ParseUint(bounds[2], 10, 32)
	if err != nil || step == 0 {
		return nil, errRange
	}
	var parts []string
	if from, to := strings.Index(letters, begin), strings.Index(letters, end); len(begin) == 1 && len(end) == 1 && from >= 0 && to >= from {
		for i := uint64(from); i <= uint64(to); i += step {
			parts = append(parts, letters[i:i+1])
		}
		return parts, nil
	}
	from, errFrom := strconv.ParseUint(begin, 10, 62)
	to, errTo := strconv.ParseUint(end, 10, 62)
	width := 0
	if len(begin) > 1 && begin[0] == '0' {
		width = len(begin)
	}
	switch {
	case errors.Is(errTo, strconv.ErrRange):
		return nil, errTooMany
	case errFrom != nil || errTo != nil || width > 0 && len(end) != width:
		return nil, errRange
	case to >= from && (to-from)/step >= maxHosts:
		return nil, errTooMany
	}
	for i := from; i <= to; i += step {
		parts = append(parts, fmt.Sprintf("%0*d", width, i))
	}
	return parts, nil
}
