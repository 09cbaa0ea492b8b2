package fetch

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/opencontainers/go-digest"
)

// changedError is a pin that upstream no longer matches.
type changedError struct {
	name        string
	pinned, now digest.Digest
}

func (e *changedError) Error() string {
	return fmt.Sprintf("it has changed upstream: the lock file pins %s, and upstream now has %s; find out why, and if you trust the change, run `rekindle fetch --repin %s`", e.pinned, e.now, e.name)
}

// corruptError is a whole download that is not what was asked for.
type corruptError struct{ want, got digest.Digest }

func (e *corruptError) Error() string {
	return fmt.Sprintf("the download is corrupt: its digest is %s, and should be %s; check for a proxy or mirror that changes files", e.got, e.want)
}

// statusError is a server's refusal.
type statusError int

func (e statusError) Error() string { return fmt.Sprint(int(e), " ", http.StatusText(int(e))) }

func (e statusError) passing() bool {
	return e >= http.StatusInternalServerError || e == http.StatusRequestTimeout || e == http.StatusTooManyRequests
}

func (i Item) failed(err error) Item {
	i.State, i.Error = Failed, err.Error()
	if _, changed := errors.AsType[*changedError](err); changed {
		i.State = Changed
	}
	return i
}
