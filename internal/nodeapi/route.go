package nodeapi

import (
	"encoding/json"
	"fmt"
	"io"
)

// Route is a method and a path, as http.ServeMux takes them. The path carries the version.
type Route string

// Call is a route that takes one JSON message and answers with another. Both the client and the server
// take the two types from it, so they cannot disagree.
type Call[Request, Reply any] Route

// Route returns the method and the path.
func (c Call[Request, Reply]) Route() Route { return Route(c) }

// Nothing is the request or the reply of a Call that has none.
type Nothing = struct{}

// The limits on a message. MaxPlan is for a sealed plan, and for a message that holds one or lists
// every node.
const (
	MaxMessage = 1 << 20
	MaxPlan    = 64 << 20
)

// Read reads one message, and refuses one that is past the limit for its type. An empty body is Nothing.
func Read[Message any](body io.Reader) (message Message, err error) {
	limit := int64(MaxMessage)
	switch any(message).(type) {
	case SealedPlan, Move, Committed, Rollout, []KeptSnapshot:
		limit = MaxPlan
	}
	text, err := io.ReadAll(io.LimitReader(body, limit+1))
	_, optional := any(message).(Nothing)
	switch {
	case err != nil, len(text) == 0 && optional:
		return message, err
	case int64(len(text)) > limit:
		return message, fmt.Errorf("the message is larger than %d MiB", limit>>20)
	}
	err = json.Unmarshal(text, &message)
	return message, err
}
